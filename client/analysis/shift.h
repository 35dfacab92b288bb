/* shift: whether a series of rates has left its own range of variation, and when.
 *
 * Sampling noise is the lesser part of what moves a real load. So a window of buckets is held against the baseline,
 * which is all the buckets before it: against how far the means of as long stretches have strayed there, and against
 * the furthest that any of them has. The margins are wide enough for thousands of series to be tried at once, each with
 * its best window. docs/why.md has the method. */
#pragma once

#include "common/macro.h"

/* With fewer buckets, a baseline tells nothing of variation. */
#define BASELINE_MIN 6

struct series {
	size_t n;
	const double *seconds; /* that each bucket has recorded; none is 0 */
	const double *weights;
	double sample_weight; /* of one independent sample */

	/* Unless NULL, the weights of a whole that this is a part of. The series is then expected to follow the rest of
	 * that whole, as a function follows its program's load. */
	const double *whole;
};

/* Buckets [first, end), against the baseline [baseline, first). */
struct bucket_window {
	size_t baseline, first, end;
};

struct window_limits {
	size_t baseline;
	size_t earliest; /* where a window may begin */
	size_t period;   /* the first bucket that is asked about. A window must reach well into those. */
};

struct shift {
	struct bucket_window window;
	double before, after; /* rates */
	double load_factor;   /* by which the rest of the whole has changed, or 1 */
	double change;        /* from the expected rate, which is `before` times that */
	double margin;        /* a change that is no larger may be chance */
	double seconds;       /* in the window */
};

/* The window in which the series has moved most in that direction, which is 1 or -1. False if there is none. */
bool series_find_window(const struct series *series, struct window_limits limits, int direction,
			struct bucket_window *ret);

struct shift series_judge(const struct series *series, struct bucket_window window);
