#include "client/analysis/callers.h"

#include "client/analysis/summary.h"

#define NO_CALLER_NAME "[no caller]"

/* False if the stack has no match. */
static bool find_caller(const struct profile *profile, const struct profile_stack *stack, const char *matches,
			uint32_t *ret_level)
{
	uint32_t level = 0;

	while (level < stack->depth && !matches[profile_function_at(profile, stack, level)])
		level++;
	if (level == stack->depth)
		return false;
	while (level < stack->depth && matches[profile_function_at(profile, stack, level)])
		level++;
	*ret_level = level;
	return true;
}

int profile_keep_callers(struct profile *profile, const struct pattern *pattern)
{
	_cleanup_(byte_vec_done) struct byte_vec matches = {};
	uint32_t none = profile_add_mark(profile, NO_CALLER_NAME), unknown = profile_add_mark(profile, UNKNOWN_NAME);
	size_t n_kept = 0;

	if (none == 0 || unknown == 0 || byte_vec_reserve(&matches, profile->functions.n) < 0)
		return -ENOMEM;
	VEC_FOREACH(function, &profile->functions)
		byte_vec_push(&matches, (char)pattern_matches(pattern, profile_string(profile, function->name),
							      function_suffix(profile, function)));
	VEC_FOREACH(stack, &profile->stacks) {
		uint32_t level, *frames = &profile->stack_frames.items[stack->first];

		if (!find_caller(profile, stack, matches.items, &level))
			continue;
		if (level == stack->depth)
			frames[--level] = none - 1;
		else if (function_is_outer_mark(profile, profile_function_at(profile, stack, level)))
			frames[--level] = unknown - 1;
		stack->first += level;
		stack->depth -= level;
		profile->stacks.items[n_kept++] = *stack;
	}
	profile->stacks.n = n_kept;
	return 0;
}
