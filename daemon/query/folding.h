/* folding: leaves a runtime's own C frames out of the stacks that have its language's functions.
 * The language's function then has the time as its own. Frames of other libraries and of the kernel stay, and so do
 * those outside the outermost function. The garbage collector and the compiler stay as one frame each. */
#pragma once

#include "daemon/code/image.h"

/* What the frames from a stack's root up to some frame mean for those that follow. It is zeroed at the root. */
struct fold_state {
	uint32_t runtime; /* the bit of the innermost language's, or 0 */
	bool is_from_map; /* the innermost function has its name from a perf map */
	bool is_in_shown_function;
};

enum fold {
	FOLD_NOTHING,
	FOLD_INLINED, /* the frame stays, without what was inlined into it */
	FOLD_ALL,
};

/* Moves the state on past the frame, whose image may be NULL. */
enum fold fold_step(struct fold_state *state, const struct image *image, uint32_t site);
