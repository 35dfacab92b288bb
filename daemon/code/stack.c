#include "daemon/code/stack.h"

void stack_splice(struct stack *stack, size_t level, size_t n_removed, const struct frame *added, size_t n_added)
{
	size_t n_outer = stack->depth - level - n_removed;
	size_t n_kept = MIN(n_outer, STACK_DEPTH_MAX - level - n_added);
	size_t from = level + n_removed, to = level + n_added;

	assert(level + n_removed <= stack->depth);
	assert(level + n_added <= STACK_DEPTH_MAX);
	if (n_kept < n_outer)
		stack->is_truncated = true;
	memmove(stack->frames + to, stack->frames + from, n_kept * sizeof(*stack->frames));
	memmove(stack->stack_pointers + to, stack->stack_pointers + from, n_kept * sizeof(*stack->stack_pointers));

	for (size_t i = 0; i < n_added; i++) {
		stack->frames[level + i] = added[i];
		stack->stack_pointers[level + i] = 0;
	}
	stack->depth = to + n_kept;
}
