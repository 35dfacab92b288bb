/* extract: a new profile of some stacks, with nothing in it that they do not use. */
#pragma once

#include "common/profile.h"

enum extract_tasks {
	TASKS_WHOLE,
	TASKS_BY_NAME_AND_ID, /* without command lines, which can hold secrets */
	TASKS_AS_FRAMES,      /* each stack gets its process's name as its outermost frame, and no labels */
};

struct extraction {
	const struct profile_stack *stacks; /* of the profile that they are taken from */
	size_t n_stacks;
	enum extract_tasks tasks;
	uint32_t max_depth; /* a deeper stack becomes a truncated one; 0 for no limit */
	/* With TASKS_AS_FRAMES, or NULL: for each task, the string that names a frame outside its process's. */
	const uint32_t *task_roots;
};

/* Stacks that become equal are merged. `out` starts empty and is the caller's to free, also after a failure. */
int profile_extract(const struct profile *from, struct extraction extraction, struct profile *out);
