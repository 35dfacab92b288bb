/* profiles: builds a profile from lines that look folded. */
#pragma once

#include "common/profile.h"
#include "tests/unit/support/test.h"

/* `path` is "outermost/.../innermost". All functions are in /bin/app, and those with a '+' are unnamed. */
static inline void add_stack(struct profile *profile, const char *process, uint32_t pid, const char *path,
			     uint64_t samples, uint64_t weight)
{
	struct profile_stack stack = { .first = (uint32_t)profile->stack_frames.n,
				       .samples = samples,
				       .weight = weight };
	struct profile_task task = { .pid = pid, .tid = pid, .process_serial = pid };
	_cleanup_free_ char *copy = strdup(path);
	struct profile_image image = {};

	assert_ok(profile_add_string(profile, process, &task.process_name));
	assert_ok(profile_add_task(profile, task, &stack.task));
	assert_ok(profile_add_string(profile, "/bin/app", &image.path));
	for (char *rest = copy; rest; stack.depth++) {
		const char *name = strsep(&rest, "/");
		struct profile_function function = { .image = PROFILE_NO_IMAGE, .named = !strpbrk(name, "+[") };
		struct profile_frame frame = { .address = strlen(name) };
		uint32_t frame_id = (uint32_t)profile->frames.n;

		if (*name != '[')
			assert_ok(profile_add_image(profile, image, &function.image));
		assert_ok(profile_add_string(profile, name, &function.name));
		assert_ok(profile_add_function(profile, function, &frame.function));
		assert_ok(profile_frame_vec_push(&profile->frames, frame));
		assert_ok(u32_vec_splice(&profile->stack_frames, stack.first, 0, &frame_id, 1));
	}
	assert_ok(profile_stack_vec_push(&profile->stacks, stack));
}
