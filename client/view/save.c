#include "client/analysis/extract.h"
#include "client/analysis/wait-callers.h"
#include "client/query/dump-output.h"
#include "client/view/view.h"

static int write_listing(const void *what, FILE *out)
{
	const struct view *view = what;
	const struct snapshot *snapshot = view->snapshot;
	_cleanup_free_ char *trail = trail_describe(&view->trail);
	struct filter filter = snapshot->request.filter;

	if (!trail)
		return -ENOMEM;
	/* In a file, "the last 10 s" needs a date. */
	filter.until.kind = MOMENT_AGO;
	print_headline(&snapshot->profile, &filter, view->listing.grouping, snapshot->wait_note.text, out);
	if (*trail)
		fprintf(out, "Within: %s\n", trail);
	if (*view->place.search)
		fprintf(out, "Search: %s\n", view->place.search);
	if (view->listing.shows_calls &&
	    listing_print(&view->listing, (struct listing_part){ .is_callers = true, .n = SIZE_MAX }, out) < 0)
		return -ENOMEM;
	if (view->listing.shows_calls)
		fputc('\n', out);
	return listing_print(&view->listing, (struct listing_part){ .n = SIZE_MAX }, out);
}

/* Lines and addresses are not fetched until something shows them. */
static int fetch_more_detail(struct view *view, struct profile_request *request, struct profile *ret)
{
	const struct coverage *shown = &view->snapshot->profile.coverage;
	const struct client client = { .socket_path = view->client->socket_path, .interrupt_fd = view->signal_fd };
	struct complaint why;

	if (!coverage_is_recording(shown) && shown->begin_wall_ns < shown->end_wall_ns) {
		request->filter.since = (struct moment){ MOMENT_WALL, shown->begin_wall_ns };
		request->filter.until = (struct moment){ MOMENT_WALL, shown->end_wall_ns };
	}
	view_tell(view, "Saving...");
	view_draw(view);
	if (request_profile(&client, request, ret, &why) < 0)
		return log_error_errno(EIO, "%s For what is shown, save as .html or .txt.", why.text);
	/* What is open may go by those names. */
	if (trail_focus(&view->trail) && profile_name_wait_callers(ret) < 0)
		return log_oom();
	return 0;
}

static int save_profile(struct view *view, const struct output *output)
{
	struct profile_request request = view->snapshot->request;
	_cleanup_(profile_done) struct profile detailed = {}, saved = {};
	_cleanup_(scope_done) struct scope scope = {};
	_cleanup_free_ char *trail = trail_describe(&view->trail);
	struct profile *profile = &view->snapshot->profile;

	dump_set_detail(&request, output->format);
	if (output->format->is_report && view->trail.steps.n > 0)
		request.is_brief = false;
	if (!snapshot_has_detail_of(view->snapshot, &request)) {
		if (fetch_more_detail(view, &request, &detailed) < 0)
			return -EIO;
		profile = &detailed;
	}
	if (view->trail.steps.n == 0)
		return dump_write(output, profile, &request.filter, "");
	if (!trail || trail_narrow(&view->trail, profile, &scope) < 0 ||
	    profile_extract(profile,
			    (struct extraction){ .stacks = scope.profile.stacks.items,
						 .n_stacks = scope.profile.stacks.n,
						 .tasks = TASKS_WHOLE },
			    &saved) < 0)
		return log_oom();
	return dump_write(output, &saved, &request.filter, trail);
}

int view_save(struct view *view, const char *path)
{
	struct output output = { .path = path };
	int r = output_choose_format(&output);

	if (r < 0)
		return r;
	if (view->scope.profile.stacks.n == 0)
		return log_error_errno(ENODATA, "There are no samples to save.");
	if (output.format->is_report && !view->place.tab->is_flame)
		r = output_write(&output, write_listing, view);
	else
		r = save_profile(view, &output);
	if (r < 0)
		return r;
	log_info("Saved %s", path);
	return 0;
}
