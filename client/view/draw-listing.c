#include "client/view/draw.h"

static void draw_pane(struct view *view, bool is_callers, int row, int height)
{
	const struct listing *listing = &view->listing;
	size_t n_rows = is_callers ? listing->n_callers : listing->rows.n - listing->n_callers;
	size_t cursor = view->place.cursor - (is_callers ? 0 : listing->n_callers), room = (size_t)MAX(height - 1, 0),
	       size;
	size_t *scrolled = &view->place.scrolled[is_callers];
	_cleanup_free_ char *text = NULL;
	FILE *out = open_memstream(&text, &size);
	char *rest;

	if (!out)
		return;
	*scrolled = MIN(*scrolled, n_rows - MIN(n_rows, room));
	if (cursor < n_rows)
		*scrolled = scroll_to(*scrolled, cursor, room);
	(void)listing_print(
		listing, (struct listing_part){ is_callers, *scrolled, room, (size_t)COLS, view->place.widest }, out);
	fclose(out);
	rest = text;
	for (int i = 0; i < height && rest; i++) {
		const char *line = strtok_r(rest, "\n", &rest);
		enum style style = STYLE_PLAIN;

		if (!line)
			break;
		if (i == 0)
			style = STYLE_TITLES;
		else if (*scrolled + (size_t)i - 1 == cursor)
			style = STYLE_SELECTED;

		paint_fill(row + i, 0, COLS, style);
		paint_text(row + i, 0, COLS, style, line);
	}
}

void draw_listing(struct view *view, int row, int height)
{
	const struct listing *listing = &view->listing;
	size_t n_callees = listing->rows.n - listing->n_callers;
	int callers_room = MAX(height / 2, height - 1 - (int)MIN(n_callees, (size_t)height));
	int callers_height =
		listing->shows_calls ? MIN((int)MIN(listing->n_callers, (size_t)height) + 1, callers_room) : 0;
	size_t widest[TABLE_COLUMNS_MAX];

	/* The second pane may widen a column that the two share. */
	do {
		memcpy(widest, view->place.widest, sizeof(widest));
		if (listing->shows_calls)
			draw_pane(view, true, row, callers_height);
		draw_pane(view, false, row + callers_height, height - callers_height);
	} while (listing->shows_calls && memcmp(widest, view->place.widest, sizeof(widest)) != 0);
}
