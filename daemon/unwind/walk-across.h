/* walk-across: crosses the frames that only the reader can step over (code-walker.h). */
#pragma once

#include "daemon/unwind/walk.h"

/* Pushes those frames, and turns the state into that of their native caller. False if that is not known, or not yet.
 * A state that is a guess gets no frame unless the reader has found one. */
bool walk_across_runtime(struct walk *walk, struct frame_state *state, bool was_interrupted, bool is_guess);

/* For a sample that has crossed such frames, and is done. Its thread's later ones then wait with less of their copies.
 */
void walk_note_root(const struct walk *walk);
