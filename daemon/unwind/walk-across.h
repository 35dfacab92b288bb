/* walk-across: crosses the frames that only the reader can step over (code-walker.h). */
#pragma once

#include "daemon/unwind/walk.h"

/* Pushes those frames, and turns the state into that of their native caller. False if that is not known, or not yet. */
bool walk_across_runtime(struct walk *walk, struct frame_state *state, bool was_interrupted);
