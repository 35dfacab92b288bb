#include "daemon/unwind/walk-runtimes.h"

#include "daemon/runtime/runtime.h"

#define RUNTIME_FRAMES_MAX 512

/* The level of the native frame that has the address, or the stack's depth if none is known to. A frame ends where its
 * caller's begins, so nothing is known to be in the outermost one. */
static size_t find_native_frame(const struct stack *stack, uint64_t address)
{
	size_t inner = stack->depth;

	for (size_t level = 0; level < stack->depth; level++) {
		uint64_t stack_pointer = stack->stack_pointers[level];

		if (stack_pointer == 0) {
			/* A frame that has been spliced in takes no room, but an unknown caller may. */
			if (!stack->frames[level].image)
				inner = stack->depth;
			continue;
		}
		if (inner < stack->depth && address >= stack->stack_pointers[inner] && address < stack_pointer)
			return inner;
		inner = level;
	}
	return stack->depth;
}

void walk_splice_runtime_frames(struct walk *walk)
{
	const struct sample *sample = &walk->request->record->sample;
	struct runtime_frame listed[RUNTIME_FRAMES_MAX];
	struct frame frames[RUNTIME_FRAMES_MAX];
	struct stack *stack = walk->stack;
	struct frame_state leaf;
	size_t n;

	if (!runtimes_list_frames_at_all(walk->runtimes) || !frame_state_from_sample(sample, &leaf))
		return;
	n = runtimes_list_frames(walk->runtimes, &(struct stack_copy){ leaf.stack_start, leaf.stack }, listed,
				 ARRAY_SIZE(listed));
	for (size_t i = 0; i < n; i++)
		frames[i] = walk_locate(walk, listed[i].code_address);
	if (walk->must_wait)
		return;

	/* Each goes directly below its native frame, so of several in one frame the first listed ends up innermost. */
	for (size_t i = 0; i < n; i++) {
		size_t level = find_native_frame(stack, listed[i].stack_address);

		if (level < stack->depth)
			stack_splice(stack, level, 0, &frames[i], 1);
	}
}
