#include "client/comparison.h"

#include <math.h>

#include "client/lasting-name.h"
#include "client/quantity.h"

/* Standard errors. With fewer, some of a hundred rows would always look real. */
#define NOISE_LIMIT 3

DEFINE_HASH(share_hash, uint64_t, double);

struct comparer {
	struct comparison *comparison;
	struct digest_hash change_ids;   /* plus one */
	struct share_hash process_rates; /* by change and name */
	uint64_t n_stacks;

	enum side side;
	const struct profile *profile;
	struct u32_vec frame_changes; /* plus one */
};

static void comparer_done(struct comparer *comparer)
{
	digest_hash_done(&comparer->change_ids);
	share_hash_done(&comparer->process_rates);
	u32_vec_done(&comparer->frame_changes);
}

void comparison_done(struct comparison *comparison)
{
	strtab_done(&comparison->texts);
	change_vec_done(&comparison->changes);
}

/* If nothing had changed, the samples would be a Poisson process of their common rate. */
bool is_within_noise(const double rates[N_SIDES], const double seconds[N_SIDES], uint64_t n_samples)
{
	double weight = rates[BEFORE] * seconds[BEFORE] + rates[AFTER] * seconds[AFTER];

	if (n_samples == 0 || seconds[BEFORE] <= 0 || seconds[AFTER] <= 0)
		return n_samples == 0;
	return fabs(change_of(rates)) <
	       NOISE_LIMIT * weight / sqrt((double)n_samples * seconds[BEFORE] * seconds[AFTER]);
}

static int label_frame(const struct comparer *comparer, const struct profile_frame *frame, char **ret)
{
	const struct profile *profile = comparer->profile;
	const struct profile_function *function = &profile->functions.items[frame->function];
	const char *image = function_image_path(profile, function);
	_cleanup_free_ char *name = NULL;

	if (comparer->comparison->grouping == BY_IMAGE)
		return asprintf(ret, "%s", path_name(image));
	name = lasting_name(comparer->comparison->profiles, profile, function);
	if (!name)
		return -ENOMEM;
	if (comparer->comparison->grouping == BY_LINE && frame->line > 0 && function->named)
		return asprintf(ret, "%s:%u %s", path_name(profile_string(profile, function->file)), frame->line, name);
	return asprintf(ret, "%s%s", name, streq(image, KERNEL_IMAGE_PATH) ? "_[k]" : "");
}

/* These return a change's index plus one, or 0 without memory. */

static uint32_t find_change(struct comparer *comparer, const char *label, uint32_t process, uint32_t pid)
{
	struct comparison *comparison = comparer->comparison;
	struct change change = { .pid = pid };
	uint32_t *id;

	if (strtab_add(&comparison->texts, label, &change.label) < 0)
		return 0;
	id = digest_hash_ensure(&comparer->change_ids, (struct digest){ pair_key(change.label, process), pid });
	if (id && *id == 0 && change_vec_push(&comparison->changes, change) == 0)
		*id = (uint32_t)comparison->changes.n;
	return id ? *id : 0;
}

static uint32_t change_of_frame(struct comparer *comparer, const struct profile_frame *frame)
{
	uint32_t *id = &comparer->frame_changes.items[frame - comparer->profile->frames.items];
	_cleanup_free_ char *label = NULL;

	if (*id == 0 && label_frame(comparer, frame, &label) >= 0)
		*id = find_change(comparer, label, 0, 0);
	return *id;
}

static uint32_t change_of_task(struct comparer *comparer, const struct profile_task *task, uint32_t process)
{
	const struct comparison *comparison = comparer->comparison;

	return find_change(comparer, task_label(comparer->profile, comparison->grouping, task),
			   comparison->grouping == BY_THREAD ? process : 0,
			   comparison->tells_pids_apart ? task->pid : 0);
}

static int count(struct comparer *comparer, uint32_t id, const struct profile_stack *stack, uint32_t process,
		 bool is_self)
{
	double rate = (double)stack->weight / profile_seconds(comparer->profile), *process_rate;
	struct change *change = id ? &comparer->comparison->changes.items[id - 1] : NULL;

	if (!change)
		return -ENOMEM;
	if (TAKE(change->last_stack, comparer->n_stacks) == comparer->n_stacks)
		return 0;
	change->total[comparer->side] += rate;
	change->self[comparer->side] += is_self ? rate : 0;
	change->n_samples += is_self ? stack->samples : 0;
	process_rate = share_hash_ensure(&comparer->process_rates, pair_key(id, process));
	if (!process_rate)
		return -ENOMEM;
	*process_rate += rate;
	if (*process_rate >= change->process_rate) {
		change->process_rate = *process_rate;
		change->process = process;
	}
	return 0;
}

static int count_stack(struct comparer *comparer, const struct profile_stack *stack)
{
	struct comparison *comparison = comparer->comparison;
	const struct profile *profile = comparer->profile;
	const struct profile_task *task = &profile->tasks.items[stack->task];
	const char *name = profile_string(profile, task->process_name);
	uint32_t process;
	int r;

	/* In a brief answer a stack may have no pid, and then its name must do. */
	if ((comparison->only_process && !streq(name, comparison->only_process)) ||
	    (comparison->only_pid && task->pid && task->pid != comparison->only_pid))
		return 0;
	comparer->n_stacks++;
	comparison->whole.self[comparer->side] += (double)stack->weight / profile_seconds(profile);
	comparison->whole.n_samples += stack->samples;
	r = strtab_add(&comparison->texts, name, &process);
	if (!grouping_is_by_code(comparison->grouping))
		return r ?: count(comparer, change_of_task(comparer, task, process), stack, process, true);
	for (uint32_t level = 0; level < stack->depth && r == 0; level++)
		if (!function_is_outer_mark(profile, profile_function_at(profile, stack, level)))
			r = count(comparer, change_of_frame(comparer, profile_frame_at(profile, stack, level)), stack,
				  process, level == 0);
	return r;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return CMP(fabs(change_of(b->self)), fabs(change_of(a->self))) ?: CMP(fabs(change_of(b->total)), fabs(change_of(a->total))) ?: CMP(a->label, b->label);
}

int comparison_make(struct comparison *comparison)
{
	_cleanup_(comparer_done) struct comparer comparer = { .comparison = comparison };
	const double seconds[N_SIDES] = { profile_seconds(comparison->profiles[BEFORE]),
					  profile_seconds(comparison->profiles[AFTER]) };
	int r = 0;

	for (comparer.side = BEFORE; comparer.side < N_SIDES; comparer.side++) {
		comparer.profile = comparison->profiles[comparer.side];
		comparer.frame_changes.n = 0;
		r = r ?: u32_vec_extend_to(&comparer.frame_changes, comparer.profile->frames.n);
		VEC_FOREACH(stack, stacks_for(comparer.profile, comparison->grouping))
			r = r ?: count_stack(&comparer, stack);
	}
	VEC_FOREACH(change, &comparison->changes)
		change->is_noise = is_within_noise(change->self, seconds, change->n_samples);
	comparison->whole.is_noise = is_within_noise(comparison->whole.self, seconds, comparison->whole.n_samples);
	change_vec_sort(&comparison->changes, compare_changes);
	return r;
}
