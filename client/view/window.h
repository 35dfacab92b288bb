/* window: the period that the view shows, and how keys move it. Times are on a timeline's clock: the wall's, or the
 * time since a recording began. */
#pragma once

#include "common/filter.h"

struct window {
	uint64_t span_ns;
	uint64_t end_ns;     /* 0 while it follows the present */
	uint64_t present_ns; /* the caller keeps it current */
	bool is_saved;       /* it is over a file, whose present is its end */
	bool is_recording;   /* such a file without dates */
	bool is_as_asked;    /* the command's own period still holds */
};

struct time_range {
	uint64_t begin_ns, end_ns;
};

struct time_range window_range(const struct window *window);

/* A longer time around it, which holds still while the window moves inside. */
struct time_range window_surroundings(const struct window *window);

/* Set the filter's period. */
void window_select(const struct window *window, struct filter *filter);
void window_select_surroundings(const struct window *window, struct filter *filter);

/* By its own length. Reaching the present, it follows it again. */
void window_step(struct window *window, int direction);

/* To the next longer or shorter round length. */
void window_resize(struct window *window, int direction);

/* Makes it show that moment. */
int window_go_to(struct window *window, const char *text, struct complaint *why);

void window_fix(struct window *window, struct time_range range);
