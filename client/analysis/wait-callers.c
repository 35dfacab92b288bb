#include "client/analysis/wait-callers.h"

#include "client/analysis/summary.h"
#include "daemon/runtime/runtime.h"

/* A function without a name gives way to one that has a name and is so near. */
#define UNNAMED_FRAMES_MAX 3

/* In the order in which they are preferred. */
enum standing {
	STANDING_UNKNOWN,
	STANDING_PLUMBING,
	STANDING_UNNAMED,
	STANDING_NATIVE,
	STANDING_LANGUAGE_LIBRARY,
	STANDING_LANGUAGE,
};

/* PostgreSQL's own library of waits. */
static const char *const waiting_functions[] = { "WaitEventSet", "WaitLatch",   "ProcSleep", "WaitOnLock",
						 "LockAcquire",  "PGSemaphore", NULL };

static bool is_in_standard_library(const struct profile *profile, const struct profile_function *function)
{
	for (const struct runtime *const *runtime = runtime_table; *runtime; runtime++)
		if ((profile->runtimes & (*runtime)->bit) &&
		    runtime_is_standard_library(*runtime, profile_string(profile, function->file)))
			return true;
	return false;
}

static enum standing standing_of(const struct profile *profile, const struct profile_function *function)
{
	const char *name = profile_string(profile, function->name), *path = function_image_path(profile, function);

	if (function_is_of_language(profile, function))
		return is_in_standard_library(profile, function) ? STANDING_LANGUAGE_LIBRARY : STANDING_LANGUAGE;
	if (*path == '[' && !(streq(path, JIT_IMAGE_PATH) && function->named))
		return STANDING_PLUMBING;
	if (native_is_system_library(name, path) || starts_with_any(name, waiting_functions))
		return STANDING_PLUMBING;
	return function->named ? STANDING_NATIVE : STANDING_UNNAMED;
}

/* Goes through a stack from the inside out. */
struct contest {
	enum standing best;
	size_t best_level;
};

static void consider(struct contest *contest, size_t level, enum standing standing)
{
	if (standing == STANDING_NATIVE && contest->best == STANDING_UNNAMED &&
	    level > contest->best_level + UNNAMED_FRAMES_MAX)
		return;
	if (standing > contest->best)
		*contest = (struct contest){ standing, level };
}

size_t find_own_function(const struct profile *profile, const uint32_t *functions, size_t n)
{
	struct contest contest = { STANDING_PLUMBING, n };

	for (size_t level = 0; level < n; level++)
		consider(&contest, level, standing_of(profile, &profile->functions.items[functions[level]]));
	return contest.best_level;
}

/* `standings` caches them by function. NULL if the stack has only plumbing. */
static const struct profile_frame *find_caller(const struct profile *profile, const struct profile_stack *stack,
					       struct byte_vec *standings)
{
	struct contest contest = { STANDING_PLUMBING, 0 };

	for (uint32_t level = 1; level < stack->depth && contest.best != STANDING_LANGUAGE; level++) {
		uint32_t function = profile_function_at(profile, stack, level);
		char *standing = &standings->items[function];

		if (*standing == STANDING_UNKNOWN)
			*standing = (char)standing_of(profile, &profile->functions.items[function]);
		consider(&contest, level, (enum standing)standing[0]);
	}
	return contest.best_level > 0 ? profile_frame_at(profile, stack, (uint32_t)contest.best_level) : NULL;
}

/* Returns the frame plus one, or 0 without memory. */
static uint32_t add_frame(struct profile *profile, enum wait_reason reason, struct profile_frame caller)
{
	struct profile_function function = profile->functions.items[caller.function];
	struct profile_frame frame = { .address = caller.address, .line = caller.line };
	_cleanup_free_ char *name = NULL;

	if (asprintf(&name, WAIT_FRAME_PREFIX "%s] in %s", wait_reason_name(reason),
		     profile_string(profile, function.name)) < 0)
		return 0;
	function.named = true;
	function.inlined = false;
	/* The name has been escaped already. */
	if (strtab_add(&profile->strings, name, &function.name) < 0 ||
	    profile_add_function(profile, function, &frame.function) < 0 ||
	    profile_frame_vec_push(&profile->frames, frame) < 0)
		return 0;
	return (uint32_t)profile->frames.n;
}

int profile_name_wait_callers(struct profile *profile)
{
	_cleanup_(byte_vec_done) struct byte_vec standings = {};
	_cleanup_(index_hash_done) struct index_hash frames = {};

	if (!measure_info(profile->measure)->has_waits)
		return 0;
	if (byte_vec_extend_to(&standings, profile->functions.n) < 0)
		return -ENOMEM;
	VEC_FOREACH(stack, &profile->stacks) {
		enum wait_reason reason = profile_task_reason(profile, &profile->tasks.items[stack->task]);
		const struct profile_frame *caller;
		uint32_t *id;

		if (reason == WAIT_NONE || reason == WAIT_CPU || reason == WAIT_THROTTLED)
			continue;
		caller = find_caller(profile, stack, &standings);
		if (!caller)
			continue;
		id = index_hash_ensure(&frames, pair_key(reason, (uint32_t)(caller - profile->frames.items)));
		if (id && *id == 0)
			*id = add_frame(profile, reason, *caller);
		if (!id || *id == 0)
			return -ENOMEM;
		profile->stack_frames.items[stack->first] = *id - 1;
	}
	return 0;
}
