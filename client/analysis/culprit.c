#include "client/analysis/culprit.h"

#include "client/analysis/wait-callers.h"

/* Of the change. Above a half, two functions that have so much must share stacks, and so lie on one path. */
#define PATH_SHARE_MIN 0.6

struct label_sum {
	double rates[N_SIDES];
	size_t last_stack;
};

DEFINE_VEC(label_sum_vec, struct label_sum);

struct search {
	const struct trend *trend;
	const struct trend_line *line;
	const struct shift *shift;
	double seconds[N_SIDES];

	struct label_sum_vec functions, processes; /* by label */
	double change;
	uint32_t process;
};

static void search_done(struct search *search)
{
	label_sum_vec_done(&search->functions);
	label_sum_vec_done(&search->processes);
}

/* Positive if it goes the way of the shift. */
static double change_in(const struct search *search, const double rates[N_SIDES])
{
	double change = rates[AFTER] - rates[BEFORE] * search->shift->load_factor;

	return search->shift->change < 0 ? -change : change;
}

static uint32_t label_at(const struct trend *trend, enum side side, const struct profile_stack *stack, uint32_t level)
{
	return trend->sides[side].labels.items[profile_function_at(trend->profiles[side], stack, level)];
}

static const struct subject *program_of(const struct trend *trend, enum side side, const struct profile_stack *stack)
{
	return &trend->lines.items[trend->sides[side].programs.items[stack->task]].subject;
}

static void add_rates(struct label_sum *sum, const double rates[N_SIDES], size_t serial)
{
	if (sum->last_stack == serial)
		return;
	sum->last_stack = serial;
	sum->rates[BEFORE] += rates[BEFORE];
	sum->rates[AFTER] += rates[AFTER];
}

static void sum_up(struct search *search)
{
	const struct trend *trend = search->trend;
	size_t serial = 0;

	for (enum side side = BEFORE; side < N_SIDES; side++)
		VEC_FOREACH(stack, &trend->profiles[side]->stacks) {
			double rates[N_SIDES];

			if (!trend_line_has(trend, search->line, side, stack))
				continue;
			serial++;
			trend_rates_of(trend, side, stack, search->shift->window, search->seconds, rates);
			search->change += change_in(search, rates);
			add_rates(&search->processes.items[program_of(trend, side, stack)->process], rates, serial);
			for (uint32_t level = 0; level < stack->depth; level++)
				add_rates(&search->functions.items[label_at(trend, side, stack, level)], rates, serial);
		}
	VEC_FOREACH(sum, &search->processes)
		if (sum->last_stack != 0 &&
		    (search->process == 0 ||
		     change_in(search, sum->rates) > change_in(search, search->processes.items[search->process].rates)))
			search->process = (uint32_t)(sum - search->processes.items);
}

static bool explains(const struct search *search, uint32_t label)
{
	return label != 0 && change_in(search, search->functions.items[label].rates) >= PATH_SHARE_MIN * search->change;
}

/* The stack that has most of the functions which explain the change gives them their order. */
static const struct profile_stack *find_example(const struct search *search, enum side *ret_side)
{
	_cleanup_(u64_vec_done) struct u64_vec last_stacks = {};
	const struct trend *trend = search->trend;
	const struct profile_stack *best = NULL;
	size_t most = 0, serial = 0;
	double largest = 0;

	if (u64_vec_extend_to(&last_stacks, search->functions.n) < 0)
		return NULL;
	for (enum side side = BEFORE; side < N_SIDES; side++)
		VEC_FOREACH(stack, &trend->profiles[side]->stacks) {
			double rates[N_SIDES], size;
			size_t n = 0;

			if (program_of(trend, side, stack)->process != search->process ||
			    !trend_line_has(trend, search->line, side, stack))
				continue;
			serial++;
			for (uint32_t level = 0; level < stack->depth; level++) {
				uint32_t label = label_at(trend, side, stack, level);

				n += explains(search, label) && last_stacks.items[label] != serial;
				last_stacks.items[label] = serial;
			}
			trend_rates_of(trend, side, stack, search->shift->window, search->seconds, rates);
			size = rates[search->shift->change < 0 ? BEFORE : AFTER];
			if (size == 0 || n < most || (n == most && size <= largest))
				continue;
			best = stack;
			most = n;
			largest = size;
			*ret_side = side;
		}
	return best;
}

static bool has_step(const struct culprit *culprit, const char *label)
{
	for (size_t i = 0; i < culprit->n_steps; i++)
		if (culprit->path[i].label == label)
			return true;
	return false;
}

static void trace_path(const struct search *search, enum side side, const struct profile_stack *stack,
		       struct culprit *culprit)
{
	const struct trend *trend = search->trend;
	uint32_t functions[PATH_STEPS_MAX];
	size_t n = 0, own;

	/* From the inside out, so that the end stays. */
	for (uint32_t level = 0; level < stack->depth && n < PATH_STEPS_MAX; level++) {
		uint32_t label = label_at(trend, side, stack, level);
		struct path_step step = { .label = trend_text(trend, label), .profile = trend->profiles[side] };

		if (!explains(search, label) || has_step(culprit, step.label)) {
			if (n > 0)
				culprit->path[n - 1].follows_gap = true;
			continue;
		}
		step.function = profile_function_at(step.profile, stack, level);
		memcpy(step.rates, search->functions.items[label].rates, sizeof(step.rates));
		functions[n] = step.function;
		culprit->path[n++] = step;
		culprit->n_steps = n;
	}
	if (n == 0)
		return;
	own = find_own_function(trend->profiles[side], functions, n);
	culprit->own = &culprit->path[n - 1 - (own < n ? own : 0)];
	for (size_t i = 0; i < n / 2; i++) {
		struct path_step inner = culprit->path[i];

		culprit->path[i] = culprit->path[n - 1 - i];
		culprit->path[n - 1 - i] = inner;
	}
}

struct build {
	const char *name, *id;
	size_t first_bucket, last_bucket; /* plus one */
	double weight;
};

DEFINE_VEC(build_vec, struct build);

static void note_build(struct build *build, const struct trend *trend, enum side side,
		       const struct profile_stack *stack)
{
	COUNT_FOREACH(count, trend->profiles[side], stack) {
		size_t bucket = trend->sides[side].buckets.items[count->bucket];

		if (bucket == 0)
			continue;
		build->first_bucket = build->first_bucket == 0 ? bucket : MIN(build->first_bucket, bucket);
		build->last_bucket = MAX(build->last_bucket, bucket);
		build->weight += (double)count->weight;
	}
}

/* Each image of the side gets the index of its build, plus one; or 0 if it has no id. */
static int index_builds(const struct profile *profile, struct build_vec *builds, struct u32_vec *ids)
{
	ids->n = 0;
	VEC_FOREACH(image, &profile->images) {
		struct build build = { path_name(profile_string(profile, image->path)),
				       .id = profile_string(profile, image->build_id) };
		size_t i = 0;

		while (i < builds->n &&
		       (!streq(builds->items[i].id, build.id) || !streq(builds->items[i].name, build.name)))
			i++;
		if (*build.id && i == builds->n && build_vec_push(builds, build) < 0)
			return -ENOMEM;
		if (u32_vec_push(ids, *build.id ? (uint32_t)i + 1 : 0) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int list_builds(const struct search *search, struct build_vec *builds)
{
	_cleanup_(u32_vec_done) struct u32_vec ids = {};
	const struct trend *trend = search->trend;

	for (enum side side = BEFORE; side < N_SIDES; side++) {
		const struct profile *profile = trend->profiles[side];

		if (index_builds(profile, builds, &ids) < 0)
			return -ENOMEM;
		VEC_FOREACH(stack, &profile->stacks) {
			const struct subject *program = program_of(trend, side, stack);
			uint32_t last = PROFILE_NO_IMAGE;

			if (program->service != search->line->subject.service || program->process != search->process)
				continue;
			for (uint32_t level = 0; level < stack->depth; level++) {
				uint32_t image =
					profile->functions.items[profile_function_at(profile, stack, level)].image;

				if (image != PROFILE_NO_IMAGE && image != last && ids.items[image] != 0)
					note_build(&builds->items[ids.items[image] - 1], trend, side, stack);
				last = image;
			}
		}
	}
	return 0;
}

/* A build may run for a moment before its effect shows. */
#define BUILD_LEAD_BUCKETS 3

static int compare_builds(const struct search *search, struct build_change *ret)
{
	_cleanup_(build_vec_done) struct build_vec builds = {};
	struct bucket_window window = search->shift->window;
	const struct build *newest = NULL;

	if (list_builds(search, &builds) < 0)
		return -ENOMEM;
	VEC_FOREACH(build, &builds) {
		bool is_new =
			build->first_bucket + BUILD_LEAD_BUCKETS > window.first && build->first_bucket <= window.end;

		if (build->first_bucket == 0)
			continue;
		ret->is_known |= build->first_bucket <= window.first && build->last_bucket > window.first;
		VEC_FOREACH(old, &builds) {
			if (!is_new || (newest && newest->weight > build->weight) || !streq(old->name, build->name) ||
			    old->first_bucket == 0 || old->first_bucket >= build->first_bucket)
				continue;
			newest = build;
			*ret = (struct build_change){
				build->name, { old->id, build->id }, build->first_bucket - 1, true
			};
		}
	}
	return 0;
}

int culprit_find(const struct trend *trend, const struct trend_line *line, const struct shift *shift,
		 struct culprit *ret)
{
	_cleanup_(search_done) struct search search = { .trend = trend, .line = line, .shift = shift };
	const struct profile_stack *example;
	enum side side = AFTER;

	if (label_sum_vec_extend_to(&search.functions, strtab_count(&trend->texts)) < 0 ||
	    label_sum_vec_extend_to(&search.processes, strtab_count(&trend->texts)) < 0)
		return -ENOMEM;
	trend_seconds_of(trend, shift->window, search.seconds);
	sum_up(&search);
	*ret = (struct culprit){ .process = trend_text(trend, search.process) };

	/* Where a thread was when it lost the CPU is not why it lost it. */
	example = find_example(&search, &side);
	if (example && line->subject.reason != WAIT_CPU && line->subject.reason != WAIT_THROTTLED)
		trace_path(&search, side, example, ret);
	return compare_builds(&search, &ret->build);
}
