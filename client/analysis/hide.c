#include "client/analysis/hide.h"

#include "client/analysis/summary.h"
#include "common/pattern.h"

struct hider {
	struct profile *profile;
	struct pattern pattern;
	struct byte_vec is_hidden; /* by function */
	struct u32_vec stand_ins;  /* by frame: the innermost that is left of it, plus one; or 0 */
	uint32_t mark;             /* plus one, once there is one */
};

static void hider_done(struct hider *hider)
{
	pattern_done(&hider->pattern);
	byte_vec_done(&hider->is_hidden);
	u32_vec_done(&hider->stand_ins);
}

/* The frames that a frame was inlined into come before it, so they have their stand-ins already. */
static int add_stand_in(struct hider *hider, uint32_t index)
{
	struct profile *profile = hider->profile;
	struct profile_frame frame = profile->frames.items[index];
	struct profile_function function = profile->functions.items[frame.function];
	uint32_t outer = frame.inlined_into == 0 ? 0 : hider->stand_ins.items[frame.inlined_into - 1];

	if (hider->is_hidden.items[frame.function])
		return u32_vec_push(&hider->stand_ins, outer);
	if (outer == frame.inlined_into)
		return u32_vec_push(&hider->stand_ins, index + 1);

	frame.inlined_into = outer;
	function.inlined = outer != 0;
	if (profile_add_function(profile, function, &frame.function) < 0 ||
	    profile_frame_vec_push(&profile->frames, frame) < 0)
		return -ENOMEM;
	return u32_vec_push(&hider->stand_ins, (uint32_t)profile->frames.n);
}

/* A stack only gets shorter, so it stays in its place. */
static int hide_in_stack(struct hider *hider, struct profile_stack *stack)
{
	struct profile *profile = hider->profile;
	uint32_t *frames = &profile->stack_frames.items[stack->first], depth = 0;

	for (uint32_t level = 0; level < stack->depth; level++)
		if (!hider->is_hidden.items[profile->frames.items[frames[level]].function])
			frames[depth++] = hider->stand_ins.items[frames[level]] - 1;
	if (depth == 0 || function_is_outer_mark(profile, profile->frames.items[frames[0]].function)) {
		if (depth == stack->depth)
			return 0;
		hider->mark = hider->mark ?: profile_add_mark(profile, HIDDEN_NAME);
		if (hider->mark == 0)
			return -ENOMEM;
		memmove(frames + 1, frames, depth * sizeof(*frames));
		frames[0] = hider->mark - 1;
		depth++;
	}
	stack->depth = depth;
	return 0;
}

static int hide(struct hider *hider)
{
	struct profile *profile = hider->profile;
	size_t n_frames = profile->frames.n;

	VEC_FOREACH(function, &profile->functions) {
		bool matches = pattern_matches(&hider->pattern, profile_string(profile, function->name),
					       function_suffix(profile, function));

		/* A stack must go on saying that it is cut. */
		if (function_is_outer_mark(profile, (uint32_t)(function - profile->functions.items)))
			matches = false;
		if (byte_vec_push(&hider->is_hidden, (char)matches) < 0)
			return -ENOMEM;
	}
	for (uint32_t index = 0; index < n_frames; index++)
		if (add_stand_in(hider, index) < 0)
			return -ENOMEM;
	VEC_FOREACH(stack, &profile->stacks)
		if (hide_in_stack(hider, stack) < 0)
			return -ENOMEM;
	return 0;
}

int profile_hide(struct profile *profile, const char *pattern, struct complaint *why)
{
	_cleanup_(hider_done) struct hider hider = { .profile = profile };

	if (!*pattern)
		return 0;
	if (pattern_compile(&hider.pattern, pattern, why) < 0)
		return -EINVAL;
	return hide(&hider) < 0 ? complain(why, "Out of memory.") : 0;
}
