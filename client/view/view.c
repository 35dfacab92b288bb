#include "client/view/view.h"

#include <stdarg.h>

const struct tab tabs[N_TABS] = {
	{ "Units", BY_UNIT, false },         { "Processes", BY_PROCESS, false },    { "Threads", BY_THREAD, false },
	{ "Functions", BY_FUNCTION, false }, { "Flame", BY_FUNCTION, true },        { "Lines", BY_LINE, false },
	{ "Images", BY_IMAGE, false },       { "Containers", BY_CONTAINER, false }, { "Users", BY_USER, false },
	{ "Reasons", BY_REASON, false },
};

const struct tab *tab_of(enum grouping grouping)
{
	const struct tab *tab = tabs;

	while (tab->grouping != grouping)
		tab++;
	return tab;
}

void view_done(struct view *view)
{
	listing_done(&view->listing);
	flame_done(&view->flame);
	scope_done(&view->scope);
	snapshot_freep(&view->snapshot);
	trail_done(&view->trail);
	place_vec_done(&view->left);
}

struct profile_request view_request(const struct view *view)
{
	struct profile_request request = view->asked;

	window_select(&view->window, &request.filter);
	request.detail = detail_for(view->place.tab->grouping);
	request.is_brief = !trail_needs_whole_answer(&view->trail, view->place.tab->grouping);
	return request;
}

static int rebuild_listing(struct view *view)
{
	const struct step *focus = trail_focus(&view->trail);
	struct listing *listing = &view->listing;
	struct place *place = &view->place;
	enum grouping grouping = place->tab->grouping;

	*listing =
		(struct listing){ &view->scope, grouping, grouping == BY_FUNCTION && focus && focus->by == BY_FUNCTION,
				  place->order, .search = place->search };
	if (listing_build(listing) < 0)
		return -ENOMEM;
	if (view->max_rows > 0 && !listing->shows_calls)
		listing->rows.n = MIN(listing->rows.n, view->max_rows);
	for (size_t i = 0; place->cursor_key != 0 && i < listing->rows.n; i++)
		if (listing->rows.items[i].key == place->cursor_key)
			place->cursor = i;
	place->cursor = MIN(place->cursor, MAX(listing->rows.n, 1) - 1);
	return 0;
}

int view_rebuild(struct view *view)
{
	struct profile_request request = view_request(view);

	listing_done(&view->listing);
	scope_done(&view->scope);
	view->flame.boxes.n = 0;
	view->has_rows = snapshot_has_detail_of(view->snapshot, &request);
	if (!view->has_rows)
		return 0;
	if (trail_narrow(&view->trail, &view->snapshot->profile, &view->scope) < 0)
		return -ENOMEM;
	return view->place.tab->is_flame ? flame_load(&view->flame, &view->scope.profile) : rebuild_listing(view);
}

const struct listed_row *view_selected_row(const struct view *view)
{
	return view->place.cursor < view->listing.rows.n ? &view->listing.rows.items[view->place.cursor] : NULL;
}

void view_tell(struct view *view, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(view->message, sizeof(view->message), format, arguments);
	va_end(arguments);
}
