/* stack: the frames of one sample, as the unwinder makes them and history takes them.
 * A stack holds no references: whoever keeps a frame takes one on its image. */
#pragma once

#include "daemon/code/image.h"

#define STACK_DEPTH_MAX 4096

struct stack {
	struct frame frames[STACK_DEPTH_MAX]; /* innermost first; a caller's address is inside its call instruction */
	size_t depth;
	bool has_user_frames;
	bool is_truncated; /* the outermost frame is not the root of its thread */
};
