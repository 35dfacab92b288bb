#include "client/view/draw.h"

#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/formats/subject.h"
#include "client/terminal/text-width.h"
#include "common/clock.h"
#include "common/text.h"

#define STRIP_LINES_MIN 18
#define NUMBERED_TABS_WIDTH 98
#define PADDED_TABS_WIDTH 79

/* Of the figures on the screen, which stay until those of another period have come. */
static struct time_text describe_period(const struct view *view)
{
	const struct snapshot *snapshot = view->snapshot;
	const struct coverage *coverage = &snapshot->profile.coverage;
	struct time_range shown = { coverage->begin_wall_ns, coverage->end_wall_ns };
	bool is_present = view->window.end_ns == 0 && snapshot->window.end_ns == 0 && !*view->trouble.text, is_today;
	struct time_text out;

	if (view->window.is_recording && !snapshot->window.is_as_asked) {
		shown = window_range(&snapshot->window);
		snprintf(out.text, sizeof(out.text), "From %.1f s to %.1f s", (double)shown.begin_ns / 1e9,
			 (double)shown.end_ns / 1e9);
		return out;
	}
	if (view->window.is_recording || (is_present && !view->window.is_saved)) {
		snprintf(out.text, sizeof(out.text), "%s", snapshot->headline.span);
		return out;
	}
	is_today = !view->window.is_saved && streq(format_wall_time(shown.begin_ns, "%F").text,
						   format_wall_time(view->window.present_ns, "%F").text);
	snprintf(
		out.text, sizeof(out.text), "%.40s to %.40s",
		format_wall_time(shown.begin_ns, is_today ? "%T" : "%b %d %T").text,
		format_wall_time(shown.end_ns, shown.end_ns - shown.begin_ns < NS_PER_S * 20 * 3600 ? "%T" : "%b %d %T")
			.text);
	return out;
}

/* A note that does not fit beside the shares takes their place. The details have both. */
static void draw_quality(const struct snapshot *snapshot)
{
	static const char hint[] = " (i)";
	_cleanup_free_ char *note = profile_notes(&snapshot->profile, &snapshot->request.filter, MERGED_PROCESSES);
	int column = 0;

	if (!note || !*note || snapshot->error < 0 || startswith(note, "Some names")) {
		column = paint_text(1, 0, COLS, STYLE_FAINT, snapshot->headline.quality) + 2;
		paint_text(1, column, COLS - column,
			   filter_has_waits(&snapshot->request.filter) ? STYLE_FAINT : STYLE_WARNING,
			   snapshot->wait_note.brief);
		return;
	}
	*strchrnul(note, '\n') = '\0';
	if (strlen(snapshot->headline.quality) + 2 + strlen(note) + strlen(hint) <= (size_t)COLS)
		column = paint_text(1, 0, COLS, STYLE_FAINT, snapshot->headline.quality) + 2;
	column += paint_text(1, column, COLS - column - (int)strlen(hint), STYLE_WARNING, note);
	paint_text(1, column, COLS, STYLE_FAINT, hint);
}

static const char *state_label(const struct view *view)
{
	if (*view->trouble.text)
		return " NO ANSWER, RETRYING ";
	if (view->is_loading)
		return " LOADING ";
	if (view->window.is_recording)
		return " RECORDING ";
	if (view->window.is_saved)
		return " FILE ";
	if (view->window.end_ns == 0)
		return " LIVE ";
	return view->is_paused ? " PAUSED " : " HISTORY ";
}

static void draw_headline(const struct view *view)
{
	const struct snapshot *snapshot = view->snapshot;
	const char *state = state_label(view);
	int room = COLS - (int)strlen(state) - 1,
	    column = paint_text(0, 0, room, STYLE_STRONG, describe_period(view).text);

	column += paint_text(0, column, room - column, STYLE_PLAIN, ": ");
	paint_text(0, column, room - column, STYLE_PLAIN, snapshot->headline.load);
	paint_text(0, MAX(room + 1, 0), COLS, streq(state, " LIVE ") ? STYLE_TITLES : STYLE_WARNING, state);

	draw_quality(snapshot);
}

static void draw_tabs(const struct view *view, int row)
{
	int column = 0;

	/* Where they do not all fit, the chosen one must. */
	for (const struct tab *tab = COLS < PADDED_TABS_WIDTH ? MAX(view->place.tab - tabs - 1, 0) + tabs : tabs;
	     tab < tabs + view_count_tabs(view); tab++) {
		char title[32];

		if (COLS >= NUMBERED_TABS_WIDTH)
			snprintf(title, sizeof(title), " %td %s ", (tab - tabs + 1) % 10, tab->title);
		else
			snprintf(title, sizeof(title), " %s ", tab->title);
		column += paint_text(row, column, COLS, tab == view->place.tab ? STYLE_SELECTED : STYLE_PLAIN, title);
	}
}

/* NULL if nothing is searched for, and without memory. */
static char *describe_search(const struct view *view)
{
	const char *search = view->place.search;
	char *text;
	int r;

	if (!*search || !view->has_rows)
		return NULL;
	if (view->place.tab->is_flame) {
		double weight = (double)flame_matched_weight(&view->flame, search);

		r = asprintf(&text, " /%s: %s ", search, format_share(weight, (double)view->scope.weight).text);
	} else {
		r = asprintf(&text, " /%s: %zu found ", search, view->listing.rows.n);
	}
	return r < 0 ? NULL : text;
}

static void draw_trail(const struct view *view, int row)
{
	_cleanup_free_ char *trail = trail_describe(&view->trail), *matched = describe_search(view), *summary = NULL;
	_cleanup_free_ char *subject = subject_of(&view->asked.filter);
	const struct scope *scope = &view->scope;
	int room = COLS, column;

	if (matched) {
		room -= MIN((int)text_width(matched), COLS / 2);
		paint_cut(row, room, COLS - room, STYLE_WARNING, matched);
	}
	if (view->trail.steps.n == 0 || !view->has_rows ||
	    asprintf(&summary, ": %s %s ", format_rate_of(&scope->profile, scope->weight).text,
		     measure_info(scope->profile.measure)->rate_unit) < 0)
		summary = strdup(" ");
	if (!trail || !summary || !subject)
		return;
	column = paint_cut(row, 0, room - (int)strlen(summary), *trail ? STYLE_STRONG : STYLE_FAINT,
			   *trail ? trail : subject);
	paint_text(row, column, room - column, STYLE_PLAIN, summary);
}

/* Why there is nothing to show, or NULL if there is something. */
static const char *find_excuse(const struct view *view)
{
	if (*view->trouble.text && (view->snapshot->error < 0 || !view->has_rows))
		return view->trouble.text;
	if (!view->has_rows)
		return "Loading...";
	if (view->snapshot->error < 0)
		return view->snapshot->why.text;
	if (view->scope.profile.stacks.n == 0)
		return "It has no samples in this period. Esc goes back, and [ goes earlier.";
	return NULL;
}

static void draw_body(struct view *view, int row, int height)
{
	const char *excuse = find_excuse(view);
	_cleanup_free_ char *shown = excuse ? text_escaped(excuse) : NULL;

	view->n_visible_rows = (size_t)MAX(height - 1, 1);
	if (excuse && view->snapshot->error < 0 && view->window.end_ns == 0) {
		paint_text(++row, 0, COLS, STYLE_STRONG, "Waiting for samples...");
		height--;
	}
	if (excuse)
		paint_paragraphs(row + 1, height - 1, 0, STYLE_PLAIN, shown ?: "");
	else if (view->place.tab->is_flame)
		draw_flame(view, row, height);
	else
		draw_listing(view, row, height);
}

/* Allocated, or NULL. */
static char *describe_selection(const struct view *view)
{
	const struct profile *profile = &view->scope.profile;
	const struct listed_row *row = view_selected_row(view);
	const struct flame *flame = &view->flame;
	char *text = NULL;

	if (view->place.tab->is_flame && flame->boxes.n > 0) {
		uint32_t node = flame->boxes.items[flame->selected].node;
		uint64_t total = flame->tree.nodes.items[node].total;
		struct call_label label = flame_label(flame, node);

		if (asprintf(&text, "%s  %s  %.*s  %s", format_rate_of(profile, total).text,
			     format_share((double)total, (double)view->scope.whole).text, label.name_length, label.name,
			     label.image) < 0)
			return NULL;
	} else if (row && asprintf(&text, "%zu/%zu  %s", view->place.cursor + 1, view->listing.rows.n,
				   strtab_get(&view->listing.names, row->name)) < 0) {
		return NULL;
	}
	return text;
}

/* News takes as many rows as it needs, above this one. */
static void draw_status(const struct view *view, int row)
{
	const char *news = *view->message ? view->message : view->trouble.text;
	_cleanup_free_ char *text = *news ? text_escaped(news) : describe_selection(view);
	int n_rows = *news && text ? (int)paint_paragraphs(0, 0, 0, STYLE_WARNING, text) : 1;

	n_rows = MIN(n_rows, MAX(LINES / 4, 1));
	for (int i = 0; i < n_rows; i++)
		paint_fill(row - i, 0, COLS, STYLE_PLAIN);
	if (text && *news)
		paint_paragraphs(row + 1 - n_rows, n_rows, 0, STYLE_WARNING, text);
	else if (text)
		paint_cut(row, 0, COLS, STYLE_FAINT, text);
}

/* Those that do not fit are left out, from the right, but never the last two. */
static void draw_keys(const struct view *view, int row)
{
	bool is_flame = view->place.tab->is_flame;
	const char *const keys[][2] = {
		{ "Enter", is_flame ? "Zoom" : "Open" },
		{ "Esc", "Back" },
		{ "Tab", "View" },
		{ "/", "Find" },
		{ is_flame ? "v" : "s", is_flame ? "Invert" : "Sort" },
		{ "[]", "Time" },
		{ "p", view->window.end_ns == 0 ? "Pause" : "Live" },
		{ "w", "Save" },
		{ "e", filter_has_waits(&view->asked.filter) ? "CPU" : "Waits" },
		{ "-+", "Span" },
		{ "t", "Go to" },
		{ "i", "Details" },
		{ "?", "Help" },
		{ "q", "Quit" },
	};
	int column = 0, gap = COLS >= 100 ? 2 : 1, reserved = (int)strlen("? Helpq Quit") + gap;

	ARRAY_FOREACH(key, keys) {
		if (key < keys + ARRAY_SIZE(keys) - 2 &&
		    column + (int)(strlen((*key)[0]) + 1 + strlen((*key)[1])) + gap > COLS - reserved)
			continue;
		column += paint_text(row, column, COLS, STYLE_KEY, (*key)[0]) + 1;
		column += paint_text(row, column, COLS, STYLE_PLAIN, (*key)[1]) + gap;
	}
}

static void draw_page(struct view *view)
{
	_cleanup_free_ char *text = view_page_text(view);
	size_t n_lines = paint_paragraphs(0, 0, 0, STYLE_PLAIN, text ?: ""), room = (size_t)MAX(LINES - 1, 1);

	view->page_scrolled = MIN(view->page_scrolled, n_lines - MIN(n_lines, room));
	view->n_visible_rows = room;
	paint_paragraphs(0, (int)room, view->page_scrolled, STYLE_PLAIN, text ?: "");
	paint_fill(LINES - 1, 0, COLS, STYLE_TITLES);
	paint_text(LINES - 1, 0, COLS, STYLE_TITLES,
		   n_lines > room ? "Up and Down scroll. Any other key goes back." : "Any key goes back.");
}

void view_draw(struct view *view)
{
	int row = 2;

	paint_follow_size();
	erase();
	if (view->page != PAGE_NONE) {
		draw_page(view);
	} else {
		draw_headline(view);
		if (LINES >= STRIP_LINES_MIN) {
			draw_strip(view, row);
			row += STRIP_HEIGHT;
		}
		draw_tabs(view, row);
		draw_trail(view, row + 1);
		draw_body(view, row + 2, LINES - row - 4);
		draw_status(view, LINES - 2);
		if (view->prompt.kind == PROMPT_NONE)
			draw_keys(view, LINES - 1);
		else
			prompt_draw(&view->prompt, LINES - 1);
	}
	curs_set(view->prompt.kind != PROMPT_NONE);
	refresh();
}
