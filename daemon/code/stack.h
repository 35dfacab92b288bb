/* stack: the frames of one sample, as the unwinder makes them and history takes them.
 * A stack holds no references: whoever keeps a frame takes one on its image. */
#pragma once

#include "daemon/code/image.h"

#define STACK_DEPTH_MAX 4096

struct stack {
	struct frame frames[STACK_DEPTH_MAX]; /* innermost first; a caller's address is inside its call instruction */
	/* Each frame's stack pointer, so it lies from there up to that of its caller. 0 where that is not known, as in
	 * the kernel and beyond the copy. They are the process's addresses, and history does not take them. */
	uint64_t stack_pointers[STACK_DEPTH_MAX];
	size_t depth;
	bool has_user_frames;
	bool is_truncated; /* the outermost frame is not the root of its thread */
};

/* False if the stack is full. */
static inline bool stack_push(struct stack *stack, struct frame frame, uint64_t stack_pointer)
{
	if (stack->depth == STACK_DEPTH_MAX)
		return false;
	stack->frames[stack->depth] = frame;
	stack->stack_pointers[stack->depth] = stack_pointer;
	stack->depth++;
	return true;
}

/* Replaces `n_removed` frames from `level` on by others, which have no stack pointers. If the stack gets too deep, its
 * outermost frames go and it is truncated. */
void stack_splice(struct stack *stack, size_t level, size_t n_removed, const struct frame *added, size_t n_added);
