/* view: the state of the interactive top. keys.c changes it, run.c brings it new snapshots, and draw.c shows it. */
#pragma once

#include "client/view/flame.h"
#include "client/view/listing.h"
#include "client/view/prompt.h"
#include "client/view/snapshot.h"
#include "client/view/window.h"

struct tab {
	const char *title;
	enum grouping grouping;
	bool is_flame;
};

#define N_TABS 10

extern const struct tab tabs[N_TABS];

const struct tab *tab_of(enum grouping grouping);

/* What going back restores. */
struct place {
	const struct tab *tab;
	enum sort_order order;
	char search[PROMPT_SIZE];
	size_t cursor;
	uint64_t cursor_key; /* of the row that the cursor stays with, once it has been moved; or 0 */
	size_t scrolled[2];  /* the table or the flame graph, and the callers */
	size_t widest[TABLE_COLUMNS_MAX];
};

DEFINE_VEC(place_vec, struct place);

enum page {
	PAGE_NONE,
	PAGE_HELP,
	PAGE_DETAILS
};

struct view {
	const struct client *client;
	struct profile_request asked; /* by the command, but for the event that a key has switched to */
	struct filter other_event;    /* the one that the key goes back to, with its reasons */
	size_t max_rows;              /* or 0 */

	struct window window;
	bool has_switched;     /* to the other event */
	bool has_window_moved; /* since the last fetch began */
	bool is_paused;        /* at what was the present */
	struct snapshot *snapshot;
	bool is_loading;          /* what is shown is not yet what was chosen */
	struct complaint trouble; /* of the last fetch, or "" */

	struct trail trail;
	struct place_vec left; /* one for each step of the trail */
	struct place place;

	/* view_rebuild() makes these from the above. */
	bool has_rows;
	struct scope scope;
	struct listing listing;
	struct flame flame;

	struct prompt prompt;
	enum page page;
	int signal_fd; /* a signal ends the wait for a profile to save */
	size_t page_scrolled;
	size_t n_visible_rows;
	char message[1024]; /* until the next key */
	bool is_over;
};

void view_done(struct view *view);

/* The last tab is only for waits. */
static inline long view_count_tabs(const struct view *view)
{
	return N_TABS - !filter_has_waits(&view->asked.filter);
}

/* For the window, in the detail that the place needs. */
struct profile_request view_request(const struct view *view);

/* After a change of the snapshot, the trail, the tab, the order or the search. */
int view_rebuild(struct view *view);

/* NULL if there is none. */
const struct listed_row *view_selected_row(const struct view *view);

void view_tell(struct view *view, const char *format, ...) _printf_(2, 3);

void view_draw(struct view *view);
int view_take_key(struct view *view, struct key key);

/* Logs the result. */
int view_save(struct view *view, const char *path);

/* Allocated. */
char *view_page_text(const struct view *view);
