/* walk-copy: goes from frame to frame through the sample's copy of the user stack, by each frame's rule. */
#pragma once

#include "daemon/unwind/walk-beyond.h"

enum walk_end {
	END_ROOT,
	END_OF_BYTES, /* the caller lies beyond the copy, or on another stack */
	END_LOST,     /* the caller cannot be known, or not yet */
};

/* How far the walk has come. */
struct walk_position {
	struct frame_state state;
	size_t certain_depth; /* of the stack before the first rule that was a guess, or SIZE_MAX */
	size_t called_depth;  /* of the stack when a certain return address had last been pushed, or 0 */
	struct go_callback callback;
	bool was_interrupted; /* the state's address is exact, rather than after a call */
	bool callee_has_cfi;
	bool callee_has_called; /* so its CFI is a compiler's, or as careful */
	bool is_resumable;      /* the walk must wait, and the state is that of the next frame to push */
};

/* Pushes the leaf and its callers. After END_OF_BYTES, the position is that of the last frame. */
enum walk_end walk_from_leaf(struct walk *walk, const struct frame_state *leaf, struct walk_position *ret_position);

/* The same from a resumable position. The stack has the frames that it had then. */
enum walk_end walk_resume(struct walk *walk, struct walk_position *position);
