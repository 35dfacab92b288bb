#include "client/analysis/comparison.h"

#include <math.h>

#include "client/analysis/lasting-name.h"
#include "common/clock.h"

/* Standard errors. With fewer, some of a hundred rows would always look real. */
#define NOISE_LIMIT 3

/* A share of a row. A busy one has so little noise that any edge could hide more than that, so without this no such row
 * would ever be called steady. */
#define HIDDEN_SHARE_MAX 0.05

DEFINE_HASH(share_hash, uint64_t, double);

struct comparer {
	struct comparison *comparison;
	struct digest_hash change_ids;   /* plus one */
	struct share_hash process_rates; /* by change and name */
	uint64_t n_stacks;

	enum side side;
	const struct profile *profile;
	bool is_edge;                 /* the profile is an edge of the side's */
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

double asked_seconds(const struct profile *profile)
{
	const struct coverage *coverage = &profile->coverage;
	uint64_t left_out_ns = coverage->missing_ns + coverage->early_ns + coverage->late_ns;

	if (measure_info(profile->measure)->is_total)
		return profile_seconds(profile);
	return (double)MAX(ns_minus(coverage->duration_ns, left_out_ns), 1) / NS_PER_S;
}

/* `sample_weight` is the mean weight of one sample. */
static enum verdict verdict_on(const double rates[N_SIDES], const double seconds[N_SIDES], double sample_weight)
{
	double weight = rates[BEFORE] * seconds[BEFORE] + rates[AFTER] * seconds[AFTER];

	if (weight <= 0 || is_within_noise(rates, seconds, (uint64_t)llround(weight / sample_weight)))
		return VERDICT_NOISE;
	return change_of(rates) > 0 ? VERDICT_GREW : VERDICT_SHRANK;
}

static bool edges_hide_little(const struct figure *measure)
{
	double change = change_of(measure->rates);
	double hidden = MAX(measure->most_change - change, change - measure->least_change);

	return hidden <= HIDDEN_SHARE_MAX * MAX(measure->rates[BEFORE], measure->rates[AFTER]);
}

/* A verdict stands only if it also holds at both extremes: with the edges' samples all inside one period as it was
 * asked for, and all outside the other. page/tree.js does the same. */
static void judge(const struct comparison *comparison, struct figure *measure)
{
	double seconds[N_SIDES], asked[N_SIDES], least[N_SIDES], most[N_SIDES], sample_weight = 0;

	if (measure->n_samples == 0)
		return;
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		seconds[side] = profile_seconds(comparison->profiles[side]);
		sample_weight += measure->rates[side] * seconds[side] / (double)measure->n_samples;
	}
	if (measure_info(comparison->profiles[AFTER]->measure)->has_waits && sample_weight > 0)
		sample_weight = measure->weight_squares / (sample_weight * (double)measure->n_samples);
	measure->verdict = verdict_on(measure->rates, seconds, sample_weight);
	if (!comparison->edges)
		return;

	for (enum side side = BEFORE; side < N_SIDES; side++) {
		asked[side] = asked_seconds(comparison->profiles[side]);
		most[side] = measure->rates[side] * seconds[side] / asked[side];
		least[side] = MAX(measure->rates[side] - measure->edge_rates[side], 0) * seconds[side] / asked[side];
	}
	measure->least_change = least[AFTER] - most[BEFORE];
	measure->most_change = most[AFTER] - least[BEFORE];
	if (measure->verdict == VERDICT_NOISE && edges_hide_little(measure))
		return;
	if (verdict_on((double[]){ most[BEFORE], least[AFTER] }, asked, sample_weight) != measure->verdict ||
	    verdict_on((double[]){ least[BEFORE], most[AFTER] }, asked, sample_weight) != measure->verdict)
		measure->verdict = VERDICT_UNDECIDED;
}

enum verdict change_verdict(const struct change *change)
{
	enum verdict self = change->self.verdict, total = change->total.verdict;

	if (self == VERDICT_GREW || self == VERDICT_SHRANK || total == VERDICT_NOISE)
		return self;
	return total;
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
	if (function_is_of_language(profile, function))
		return asprintf(ret, "%s (%s)", name, function_home_name(profile, function));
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

static double rate_of(const struct comparer *comparer, const struct profile_stack *stack)
{
	return (double)stack->weight / profile_seconds(comparer->comparison->profiles[comparer->side]);
}

static void add_to_measure(const struct comparer *comparer, const struct profile_stack *stack, struct figure *measure)
{
	if (comparer->is_edge) {
		measure->edge_rates[comparer->side] += rate_of(comparer, stack);
		return;
	}
	measure->rates[comparer->side] += rate_of(comparer, stack);
	measure->n_samples += stack->samples;
	measure->weight_squares += stack_weight_squares(comparer->profile, stack);
}

static int count(struct comparer *comparer, uint32_t id, const struct profile_stack *stack, uint32_t process,
		 bool is_self)
{
	struct change *change = id ? &comparer->comparison->changes.items[id - 1] : NULL;
	double *process_rate;

	if (!change)
		return -ENOMEM;
	/* A function that recurses counts once for each stack. */
	if (change->last_stack == comparer->n_stacks)
		return 0;
	change->last_stack = comparer->n_stacks;
	add_to_measure(comparer, stack, &change->total);
	if (is_self)
		add_to_measure(comparer, stack, &change->self);
	if (comparer->is_edge)
		return 0;
	process_rate = share_hash_ensure(&comparer->process_rates, pair_key(id, process));
	if (!process_rate)
		return -ENOMEM;
	*process_rate += rate_of(comparer, stack);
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
	add_to_measure(comparer, stack, &comparison->whole);
	r = strtab_add(&comparison->texts, name, &process);
	if (r < 0)
		return r;
	if (!grouping_is_by_code(comparison->grouping))
		return count(comparer, change_of_task(comparer, task, process), stack, process, true);
	for (uint32_t level = 0; level < stack->depth && r == 0; level++)
		if (!function_is_outer_mark(profile, profile_function_at(profile, stack, level)))
			r = count(comparer, change_of_frame(comparer, profile_frame_at(profile, stack, level)), stack,
				  process, level == 0);
	return r;
}

static int count_profile(struct comparer *comparer, const struct profile *profile, bool is_edge)
{
	comparer->profile = profile;
	comparer->is_edge = is_edge;
	comparer->frame_changes.n = 0;
	if (u32_vec_extend_to(&comparer->frame_changes, profile->frames.n) < 0)
		return -ENOMEM;
	VEC_FOREACH(stack, stacks_for(profile, comparer->comparison->grouping))
		if (count_stack(comparer, stack) < 0)
			return -ENOMEM;
	return 0;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	int order = CMP(fabs(change_of(b->self.rates)), fabs(change_of(a->self.rates)));

	if (order == 0)
		order = CMP(fabs(change_of(b->total.rates)), fabs(change_of(a->total.rates)));
	return order ?: CMP(a->label, b->label);
}

int comparison_make(struct comparison *comparison)
{
	_cleanup_(comparer_done) struct comparer comparer = { .comparison = comparison };

	for (enum side side = BEFORE; side < N_SIDES; side++) {
		comparer.side = side;
		if (count_profile(&comparer, comparison->profiles[side], false) < 0)
			return -ENOMEM;
		for (size_t i = 0; comparison->edges && i < comparison->edges[side].n_steps; i++)
			if (count_profile(&comparer, comparison->edges[side].steps[i], true) < 0)
				return -ENOMEM;
	}
	VEC_FOREACH(change, &comparison->changes) {
		judge(comparison, &change->self);
		judge(comparison, &change->total);
	}
	judge(comparison, &comparison->whole);
	change_vec_sort(&comparison->changes, compare_changes);
	return 0;
}
