#include "client/fleet/scraped-profile.h"

#include "client/analysis/extract.h"
#include "client/fleet/series.h"
#include "client/formats/period-text.h"
#include "common/clock.h"
#include "common/pprof.h"

/* The service and the process. */
#define N_ROOT_FRAMES 2

struct thinning {
	uint64_t pool_samples; /* a stack with fewer is light, and a pool is full with this many */
	unsigned n_kept_apart; /* stacks share a pool only if this many of their outermost frames are the same */
	unsigned short seed[3];
};

static int put_services_in_stacks(struct profile *profile, struct profile *out)
{
	struct extraction extraction = {
		.stacks = profile->stacks.items,
		.n_stacks = profile->stacks.n,
		.tasks = TASKS_AS_FRAMES,
		.max_depth = PART_DEPTH_MAX,
	};
	_cleanup_(u32_vec_done) struct u32_vec roots = {};

	VEC_FOREACH(task, &profile->tasks) {
		struct service_name service = service_of_task(profile, task);
		char name[sizeof(service.text) + sizeof("[service ]")];
		uint32_t id;

		snprintf(name, sizeof(name), "[service %s]", service.text);
		if (profile_add_string(profile, name, &id) < 0)
			return -ENOMEM;
		if (u32_vec_push(&roots, id) < 0)
			return -ENOMEM;
	}
	extraction.task_roots = roots.items;
	return profile_extract(profile, extraction, out);
}

/* Compares the functions of up to `n_frames` outermost frames. */
static int compare_from_root(const struct profile *profile, const struct profile_stack *a,
			     const struct profile_stack *b, uint32_t n_frames)
{
	uint32_t depth_a = MIN(a->depth, n_frames), depth_b = MIN(b->depth, n_frames);

	for (uint32_t i = 1; i <= depth_a && i <= depth_b; i++) {
		uint32_t function_a = profile_function_at(profile, a, a->depth - i);
		uint32_t function_b = profile_function_at(profile, b, b->depth - i);

		if (function_a != function_b)
			return CMP(function_a, function_b);
	}
	return CMP(depth_a, depth_b);
}

static int compare_in_call_tree(const void *a, const void *b, void *profile)
{
	return compare_from_root(profile, a, b, UINT32_MAX);
}

/* The profile's stacks are in the order of the call tree, so each of its nodes is a run of them. Only the pools at the
 * two ends of a run can move weight into or out of that node. */
static int thin(const struct profile *profile, struct thinning *thinning, struct profile_stack_vec *out)
{
	struct profile_stack *pool = NULL;

	/* With this, `pool` stays valid. */
	out->n = 0;
	if (profile_stack_vec_reserve(out, profile->stacks.n) < 0)
		return -ENOMEM;
	VEC_FOREACH(stack, &profile->stacks) {
		if (stack->samples >= thinning->pool_samples) {
			out->items[out->n++] = *stack;
			continue;
		}
		if (!pool || pool->samples >= thinning->pool_samples ||
		    compare_from_root(profile, pool, stack, thinning->n_kept_apart) != 0) {
			pool = &out->items[out->n++];
			*pool = *stack;
			continue;
		}
		pool->samples += stack->samples;
		pool->weight += stack->weight;
		if (erand48(thinning->seed) * (double)pool->weight < (double)stack->weight) {
			pool->first = stack->first;
			pool->depth = stack->depth;
		}
	}
	return 0;
}

static int encode_thinned(const struct profile *profile, const struct profile_stack_vec *stacks, const char *notes,
			  struct byte_vec *out)
{
	struct extraction extraction = { .stacks = stacks->items, .n_stacks = stacks->n, .tasks = TASKS_WHOLE };
	_cleanup_(profile_done) struct profile thinned = {};
	_cleanup_free_ char *all_notes = NULL;

	if (asprintf(&all_notes, "%s\nThinned from %zu stacks to %zu, to fit Pyroscope's limits. For all, add full=1.",
		     notes, profile->stacks.n, stacks->n) < 0)
		return -ENOMEM;
	if (profile_extract(profile, extraction, &thinned) < 0)
		return -ENOMEM;
	return pprof_encode_for_others(&thinned, all_notes, out);
}

static int thin_to_fit(struct profile *profile, const char *notes, struct byte_vec *out)
{
	uint64_t second = profile->coverage.begin_wall_ns / NS_PER_S, n_samples = 0;
	/* Each scrape draws anew, so that errors cancel in a sum of them. */
	uint64_t seed = XXH3_64bits(&second, sizeof(second));
	struct thinning thinning = { .pool_samples = 2, .n_kept_apart = N_ROOT_FRAMES };
	_cleanup_(profile_stack_vec_done) struct profile_stack_vec stacks = {};
	size_t stacks_max = PART_SAMPLES_MAX, begin = out->n;

	memcpy(thinning.seed, &seed, sizeof(thinning.seed));
	VEC_FOREACH(stack, &profile->stacks)
		n_samples += stack->samples;
	qsort_r(profile->stacks.items, profile->stacks.n, sizeof(struct profile_stack), compare_in_call_tree, profile);
	for (;;) {
		if (thin(profile, &thinning, &stacks) < 0)
			return -ENOMEM;
		if (stacks.n <= stacks_max) {
			out->n = begin;
			if (encode_thinned(profile, &stacks, notes, out) < 0)
				return -ENOMEM;
			if (out->n - begin <= SCRAPE_BYTES_MAX || stacks.n == 1)
				return 0;
			/* The names shrink more slowly than the stacks, so aim low. */
			stacks_max = MAX(stacks.n * SCRAPE_BYTES_MAX / (out->n - begin) * 9 / 10, (size_t)1);
		}
		if (thinning.pool_samples <= n_samples) {
			thinning.pool_samples += thinning.pool_samples / 4 + 1;
			continue;
		}
		/* Even one stack for each process, or service, is too much. */
		assert(thinning.n_kept_apart > 0);
		thinning.n_kept_apart--;
		thinning.pool_samples = 2;
	}
}

int scraped_profile_encode(struct profile *profile, const struct filter *filter, struct byte_vec *out)
{
	_cleanup_free_ char *notes = profile_notes(profile, filter, 0);
	_cleanup_(profile_done) struct profile rooted = {};
	size_t begin = out->n;

	if (!notes)
		return -ENOMEM;
	if (put_services_in_stacks(profile, &rooted) < 0)
		return -ENOMEM;
	if (rooted.stacks.n <= PART_SAMPLES_MAX) {
		if (pprof_encode_for_others(&rooted, notes, out) < 0)
			return -ENOMEM;
		if (out->n - begin <= SCRAPE_BYTES_MAX || rooted.stacks.n <= 1)
			return 0;
		out->n = begin;
	}
	return thin_to_fit(&rooted, notes, out);
}
