#include <limits.h>

#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/view/view.h"
#include "common/clock.h"

static int choose_tab(struct view *view, const struct tab *tab)
{
	struct place place = { .tab = tab, .order = view->place.order };

	STRING_SET(place.search, view->place.search);
	view->place = place;
	return view_rebuild(view);
}

static void forget_flame_place(struct view *view)
{
	view->flame.path.n = view->flame.zoom = 0;
	view->flame.has_been_shown = false;
}

/* What a row is divided by once it is opened. */
static enum grouping grouping_within(enum grouping by)
{
	if (by == BY_PROCESS)
		return BY_THREAD;
	if (by == BY_THREAD || grouping_is_by_code(by))
		return BY_FUNCTION;
	return BY_PROCESS;
}

static int open_row(struct view *view)
{
	const struct listed_row *row = view_selected_row(view);
	enum grouping by = view->place.tab->grouping;

	if (!row)
		return 0;
	if (row->relation == RELATION_OWN_CODE)
		return choose_tab(view, tab_of(BY_LINE));
	view->place.cursor_key = row->key;
	if (place_vec_push(&view->left, view->place) < 0 ||
	    trail_push(&view->trail, &view->scope.profile, by, &row->ranked) < 0)
		return -ENOMEM;
	forget_flame_place(view);
	view->place = (struct place){ .tab = tab_of(grouping_within(by)) };
	return view_rebuild(view);
}

/* Undoes one thing: the search, the zoom, or the last row that was opened. */
static int go_back(struct view *view)
{
	if (*view->place.search) {
		*view->place.search = '\0';
	} else if (view->place.tab->is_flame && view->flame.zoom > 0) {
		view->flame.zoom = 0;
	} else if (view->left.n > 0) {
		view->place = view->left.items[--view->left.n];
		trail_pop(&view->trail);
		forget_flame_place(view);
	}
	return view_rebuild(view);
}

/* In rows, or 0 for any other key. */
static long movement_of(const struct view *view, struct key key)
{
	if (key_is(key, KEY_DOWN) || key_is(key, 'j'))
		return 1;
	if (key_is(key, KEY_UP) || key_is(key, 'k'))
		return -1;
	if (key_is(key, KEY_NPAGE))
		return (long)view->n_visible_rows;
	if (key_is(key, KEY_PPAGE))
		return -(long)view->n_visible_rows;
	if (key_is(key, KEY_END))
		return INT_MAX;
	if (key_is(key, KEY_HOME))
		return -INT_MAX;
	return 0;
}

static void move_cursor(struct view *view, long movement)
{
	const struct listed_row_vec *rows = &view->listing.rows;
	struct place *place = &view->place;

	place->cursor = (size_t)MAX(MIN((long)place->cursor + movement, (long)rows->n - 1), 0);
	/* At the top it stays with whatever is busiest. */
	place->cursor_key = place->cursor > 0 ? rows->items[place->cursor].key : 0;
}

static int move_in_flame(struct view *view, enum flame_move move, long times)
{
	int r = 0;

	if (view->scope.profile.stacks.n == 0)
		return 0;
	for (long i = MIN(times, (long)view->flame.boxes.n); i > 0 && r == 0; i--)
		r = flame_move(&view->flame, move);
	return r;
}

static int sort_otherwise(struct view *view)
{
	struct place *place = &view->place;
	bool has_total = grouping_is_by_code(place->tab->grouping) && !view->listing.shows_calls;

	if (place->order == SORT_BY_NAME)
		place->order = SORT_BY_SELF;
	else if (place->order == SORT_BY_SELF && has_total)
		place->order = SORT_BY_TOTAL;
	else
		place->order = SORT_BY_NAME;
	place->cursor = 0;
	place->cursor_key = 0;
	return view_rebuild(view);
}

static void note_window_moved(struct view *view)
{
	view->is_paused = false;
	view->has_window_moved = view->is_loading = true;
}

/* Between CPU time and waits. What is open stays open, up to the first function or reason. */
static int switch_event(struct view *view)
{
	struct filter *filter = &view->asked.filter, before = *filter;

	*filter = view->other_event;
	if (!view->has_switched) {
		*filter = before;
		STRING_SET(filter->event, filter_has_waits(&before) ? "" : WAIT_EVENT_NAME);
		filter->waits = 0;
		filter_choose_waits(filter, BY_FUNCTION);
	}
	view->other_event = before;
	view->has_switched = true;
	for (size_t i = 0; i < view->trail.steps.n; i++) {
		enum grouping by = view->trail.steps.items[i].by;

		while ((grouping_is_by_code(by) || by == BY_REASON) && view->trail.steps.n > i) {
			trail_pop(&view->trail);
			view->place = view->left.items[--view->left.n];
		}
	}
	if (view->place.tab->grouping == BY_REASON)
		view->place.tab = tab_of(BY_FUNCTION);
	view->place = (struct place){ .tab = view->place.tab, .order = view->place.order };
	forget_flame_place(view);
	note_window_moved(view);
	return view_rebuild(view);
}

static void pause_or_resume(struct view *view)
{
	const struct coverage *shown = &view->snapshot->profile.coverage;
	uint64_t span_ns = view->window.span_ns;

	if (view->window.end_ns != 0) {
		view->window.end_ns = 0;
		note_window_moved(view);
	} else if (!view->window.is_saved && !view->is_loading) {
		window_fix(&view->window, (struct time_range){ shown->begin_wall_ns, shown->end_wall_ns });
		view->window.span_ns = span_ns;
		view->is_paused = true;
	}
}

static void step(struct view *view, int direction)
{
	uint64_t oldest_wall_ns = view->snapshot->timeline.coverage.oldest_wall_ns;

	if (direction < 0 && oldest_wall_ns >= window_range(&view->window).begin_ns) {
		view_tell(view, "%s begins here.", view->window.is_recording ? "The recording" : "History");
		return;
	}
	window_step(&view->window, direction);
	note_window_moved(view);
}

static void ask(struct view *view, enum prompt_kind kind, const char *suggestion)
{
	view->prompt = (struct prompt){ kind, .is_suggestion = true };
	snprintf(view->prompt.text, sizeof(view->prompt.text), "%s", suggestion);
}

static void save_as(struct view *view, struct prompt *answer)
{
	const char *in_home = getenv("HOME") ? startswith(answer->text, "~/") : NULL;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s%s", in_home ? getenv("HOME") : "", in_home ? "/" : "",
		 in_home ?: answer->text);
	if (answer->kind == PROMPT_SAVE && access(path, F_OK) == 0) {
		view->prompt = *answer;
		view->prompt.kind = PROMPT_REPLACE;
	} else {
		(void)view_save(view, path);
	}
}

static int take_key_in_prompt(struct view *view, struct key key)
{
	struct prompt *prompt = &view->prompt, answer = *prompt;
	struct complaint why;

	if (key_is(key, '\n') || key_is(key, ESCAPE)) {
		prompt->kind = PROMPT_NONE;
	} else {
		prompt_edit(prompt, key);
		prompt->kind = prompt->kind == PROMPT_REPLACE ? PROMPT_SAVE : prompt->kind;
	}
	if (answer.kind == PROMPT_SEARCH) {
		STRING_SET(view->place.search, key_is(key, ESCAPE) ? "" : prompt->text);
		view->place.cursor = view->place.cursor_key = 0;
		return view_rebuild(view);
	}
	if (!key_is(key, '\n') || !*answer.text)
		return 0;
	if (answer.kind != PROMPT_TIME) {
		save_as(view, &answer);
	} else if (window_go_to(&view->window, answer.text, &why) < 0) {
		view_tell(view, "%s", why.text);
		prompt->kind = PROMPT_TIME;
	} else {
		note_window_moved(view);
	}
	return 0;
}

static int take_letter(struct view *view, int letter)
{
	bool is_flame = view->place.tab->is_flame;

	switch (letter) {
	case '\n':
		return is_flame ? move_in_flame(view, FLAME_ZOOM_IN, 1) : open_row(view);
	case ESCAPE:
		return go_back(view);
	case '\t':
		return choose_tab(view, tabs + (view->place.tab - tabs + 1) % view_count_tabs(view));
	case '1' ... '9':
		return choose_tab(view, tabs + (letter - '1'));
	case '0':
		return view_count_tabs(view) == N_TABS ? choose_tab(view, tab_of(BY_REASON)) : 0;
	case 'e':
		return switch_event(view);
	case 'f':
		return choose_tab(view, tab_of(BY_FUNCTION) + !is_flame);
	case 's':
		return is_flame ? 0 : sort_otherwise(view);
	case 'v':
		view->flame.is_inverted ^= is_flame;
		forget_flame_place(view);
		return view_rebuild(view);
	case 'p':
	case ' ':
		pause_or_resume(view);
		break;
	case '[':
	case ']':
		step(view, letter == '[' ? -1 : 1);
		break;
	case '-':
	case '+':
	case '=':
		window_resize(&view->window, letter == '-' ? -1 : 1);
		view_tell(view, "The period is %s.", format_round_duration(view->window.span_ns / NS_PER_S).text);
		note_window_moved(view);
		break;
	case '/':
		ask(view, PROMPT_SEARCH, view->place.search);
		break;
	case 't':
		ask(view, PROMPT_TIME, "");
		break;
	case 'w':
		ask(view, PROMPT_SAVE,
		    format_wall_time(clock_ns(CLOCK_REALTIME),
				     is_flame ? "profd-%Y%m%d-%H%M%S.html" : "profd-%Y%m%d-%H%M%S.txt")
			    .text);
		break;
	case '?':
	case 'h':
	case 'i':
		view->page = letter == 'i' ? PAGE_DETAILS : PAGE_HELP;
		view->page_scrolled = 0;
		break;
	case CONTROL('l'):
		clearok(curscr, true);
		break;
	case 'q':
		view->is_over = true;
		break;
	}
	return 0;
}

int view_take_key(struct view *view, struct key key)
{
	bool is_flame = view->place.tab->is_flame;
	long movement = movement_of(view, key);

	if (key_is(key, KEY_RESIZE))
		return 0;
	*view->message = '\0';
	if (view->prompt.kind != PROMPT_NONE)
		return take_key_in_prompt(view, key);
	if (view->page != PAGE_NONE) {
		view->page = movement == 0 ? PAGE_NONE : view->page;
		view->page_scrolled = (size_t)MAX((long)view->page_scrolled + movement, 0);
		return 0;
	}
	if (movement != 0 && is_flame)
		return move_in_flame(view, movement > 0 ? FLAME_DOWN : FLAME_UP, labs(movement));
	if (movement != 0) {
		move_cursor(view, movement);
		return 0;
	}
	if (!key.is_special)
		return take_letter(view, key.code);
	switch (key.code) {
	case KEY_RIGHT:
		return is_flame ? move_in_flame(view, FLAME_RIGHT, 1) : open_row(view);
	case KEY_LEFT:
		return is_flame ? move_in_flame(view, FLAME_LEFT, 1) : go_back(view);
	case KEY_BACKSPACE:
		return go_back(view);
	case KEY_BTAB:
		return choose_tab(view,
				  tabs + (view->place.tab - tabs + view_count_tabs(view) - 1) % view_count_tabs(view));
	case KEY_F(1):
		return take_letter(view, '?');
	default:
		return 0;
	}
}
