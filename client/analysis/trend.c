#include "client/analysis/trend.h"

#include "client/analysis/lasting-name.h"
#include "common/clock.h"

/* No function with fewer can be told from sampling noise. */
#define LINE_SAMPLES_MIN 12

void trend_done(struct trend *trend)
{
	VEC_FOREACH(line, &trend->lines)
		free(line->weights);
	ARRAY_FOREACH(side, trend->sides) {
		u32_vec_done(&side->labels);
		u32_vec_done(&side->programs);
		u32_vec_done(&side->buckets);
	}
	strtab_done(&trend->texts);
	trend_bucket_vec_done(&trend->buckets);
	double_vec_done(&trend->seconds);
	trend_line_vec_done(&trend->lines);
	subject_hash_done(&trend->line_ids);
}

static int add_buckets(struct trend *trend, enum side side)
{
	const struct profile *profile = trend->profiles[side];
	uint64_t longest_ns = 0;

	VEC_FOREACH(bucket, &profile->buckets)
		longest_ns = MAX(longest_ns, bucket->recorded_ns);
	VEC_FOREACH(bucket, &profile->buckets) {
		bool is_sound = bucket->recorded_ns > 0 && 2 * bucket->recorded_ns >= longest_ns;

		if (is_sound && (trend_bucket_vec_push(&trend->buckets, (struct trend_bucket){ side, bucket }) < 0 ||
				 double_vec_push(&trend->seconds, (double)bucket->recorded_ns / NS_PER_S) < 0))
			return -ENOMEM;
		if (u32_vec_push(&trend->sides[side].buckets, is_sound ? (uint32_t)trend->buckets.n : 0) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Marks get 0. Where a name alone is not enough, a tab and the rest follow it. */
static int label_functions(struct trend *trend, enum side side)
{
	const struct profile *profile = trend->profiles[side];

	VEC_FOREACH(function, &profile->functions) {
		_cleanup_free_ char *name = lasting_name(trend->profiles, profile, function), *label = NULL;
		const char *home = "";
		uint32_t id = 0;

		if (function_is_of_language(profile, function))
			home = function_home_name(profile, function);
		else if (function_kind(profile, function) == KIND_KERNEL)
			home = KERNEL_IMAGE_PATH;
		if (!name || asprintf(&label, "%s\t%s", name, home) < 0)
			return -ENOMEM;
		if (function->image != PROFILE_NO_IMAGE && strtab_add(&trend->texts, label, &id) < 0)
			return -ENOMEM;
		if (u32_vec_push(&trend->sides[side].labels, id) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Returns its index plus one, or 0 without memory. `whole` is the same for the line that it is a part of, or 0. */
static uint32_t ensure_line(struct trend *trend, struct subject subject, uint32_t whole)
{
	uint32_t *id = subject_hash_ensure(&trend->line_ids, subject);
	struct trend_line line = { subject, .whole = whole == 0 ? (uint32_t)trend->lines.n : whole - 1 };

	if (id && *id == 0 && trend_line_vec_push(&trend->lines, line) == 0)
		*id = (uint32_t)trend->lines.n;
	return id ? *id : 0;
}

static int add_programs(struct trend *trend, enum side side)
{
	const struct profile *profile = trend->profiles[side];

	VEC_FOREACH(task, &profile->tasks) {
		struct subject subject = { .is_unit = task->unit != 0, .reason = profile_task_reason(profile, task) };
		uint32_t service, program;

		if (strtab_add(&trend->texts, profile_string(profile, task->unit ?: task->process_name),
			       &subject.service) < 0)
			return -ENOMEM;
		service = ensure_line(trend, subject, 0);
		if (strtab_add(&trend->texts, profile_string(profile, task->process_name), &subject.process) < 0)
			return -ENOMEM;
		program = ensure_line(trend, subject, service);
		if (service == 0 || program == 0 || u32_vec_push(&trend->sides[side].programs, program - 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* A function is mostly seen under one program, which spares a lookup for each frame. */
struct last_line {
	uint32_t program, line; /* plus one */
};

DEFINE_VEC(last_line_vec, struct last_line);

struct counter {
	struct trend *trend;
	struct last_line_vec last_lines; /* by label */
	struct u32_vec lines;            /* of the stack at hand */
	size_t n_stacks;
};

static void counter_done(struct counter *counter)
{
	last_line_vec_done(&counter->last_lines);
	u32_vec_done(&counter->lines);
}

static int list_lines(struct counter *counter, enum side side, const struct profile_stack *stack)
{
	struct trend *trend = counter->trend;
	uint32_t program = trend->sides[side].programs.items[stack->task];

	counter->n_stacks++;
	counter->lines.n = 0;
	if (u32_vec_reserve(&counter->lines, stack->depth + 2) < 0)
		return -ENOMEM;
	u32_vec_push(&counter->lines, trend->lines.items[program].whole);
	u32_vec_push(&counter->lines, program);
	for (uint32_t level = 0; level < stack->depth; level++) {
		uint32_t label =
			trend->sides[side].labels.items[profile_function_at(trend->profiles[side], stack, level)];
		struct last_line *last = &counter->last_lines.items[label];
		struct trend_line *line;

		if (label == 0)
			continue;
		if (last->program != program + 1) {
			struct subject subject = trend->lines.items[program].subject;

			subject.function = label;
			*last = (struct last_line){ program + 1, ensure_line(trend, subject, program + 1) };
		}
		if (last->line == 0)
			return -ENOMEM;
		/* A function that recurses counts once for each stack. */
		line = &trend->lines.items[last->line - 1];
		if (line->last_stack != counter->n_stacks)
			u32_vec_push(&counter->lines, last->line - 1);
		line->last_stack = counter->n_stacks;
	}
	return 0;
}

static void add_totals(struct counter *counter, enum side side, const struct profile_stack *stack)
{
	double squares = stack_weight_squares(counter->trend->profiles[side], stack);

	VEC_FOREACH(index, &counter->lines) {
		struct trend_line *line = &counter->trend->lines.items[*index];

		line->samples += stack->samples;
		line->weight += stack->weight;
		line->weight_squares += squares;
	}
}

static void add_weights(struct counter *counter, enum side side, const struct profile_stack *stack)
{
	struct trend *trend = counter->trend;

	COUNT_FOREACH(count, trend->profiles[side], stack) {
		uint32_t bucket = trend->sides[side].buckets.items[count->bucket];

		for (size_t i = 0; bucket != 0 && i < counter->lines.n; i++) {
			double *weights = trend->lines.items[counter->lines.items[i]].weights;

			if (weights)
				weights[bucket - 1] += (double)count->weight;
		}
	}
}

static int count_all(struct counter *counter, void (*add)(struct counter *, enum side, const struct profile_stack *))
{
	for (enum side side = BEFORE; side < N_SIDES; side++)
		VEC_FOREACH(stack, &counter->trend->profiles[side]->stacks) {
			if (list_lines(counter, side, stack) < 0)
				return -ENOMEM;
			add(counter, side, stack);
		}
	return 0;
}

int trend_make(struct trend *trend)
{
	_cleanup_(counter_done) struct counter counter = { .trend = trend };

	for (enum side side = BEFORE; side < N_SIDES; side++) {
		trend->n_before = trend->buckets.n;
		if (add_buckets(trend, side) < 0 || label_functions(trend, side) < 0 || add_programs(trend, side) < 0)
			return -ENOMEM;
	}
	if (last_line_vec_extend_to(&counter.last_lines, strtab_count(&trend->texts)) < 0 ||
	    count_all(&counter, add_totals) < 0)
		return -ENOMEM;
	VEC_FOREACH(line, &trend->lines) {
		if (line->weight == 0 || (line->subject.function != 0 && line->samples < LINE_SAMPLES_MIN))
			continue;
		line->weights = calloc(trend->buckets.n + 1, sizeof(*line->weights));
		if (!line->weights)
			return -ENOMEM;
	}
	return count_all(&counter, add_weights);
}

struct series trend_series(const struct trend *trend, const struct trend_line *line, bool follows_whole)
{
	return (struct series){
		.n = trend->buckets.n,
		.seconds = trend->seconds.items,
		.weights = line->weights,
		.sample_weight = line->weight_squares / (double)line->weight,
		.whole = follows_whole ? trend->lines.items[line->whole].weights : NULL,
	};
}

bool trend_line_has(const struct trend *trend, const struct trend_line *line, enum side side,
		    const struct profile_stack *stack)
{
	const struct trend_line *program = &trend->lines.items[trend->sides[side].programs.items[stack->task]];

	if (line->subject.process == 0)
		return line == &trend->lines.items[program->whole];
	if (line->subject.function == 0)
		return line == program;
	for (uint32_t level = 0; program == &trend->lines.items[line->whole] && level < stack->depth; level++)
		if (trend->sides[side].labels.items[profile_function_at(trend->profiles[side], stack, level)] ==
		    line->subject.function)
			return true;
	return false;
}

void trend_seconds_of(const struct trend *trend, struct bucket_window window, double ret[N_SIDES])
{
	ret[BEFORE] = 0;
	ret[AFTER] = 0;
	for (size_t i = window.baseline; i < window.end; i++)
		ret[i < window.first ? BEFORE : AFTER] += trend->seconds.items[i];
}

void trend_rates_of(const struct trend *trend, enum side side, const struct profile_stack *stack,
		    struct bucket_window window, const double seconds[N_SIDES], double ret[N_SIDES])
{
	ret[BEFORE] = 0;
	ret[AFTER] = 0;
	COUNT_FOREACH(count, trend->profiles[side], stack) {
		uint32_t id = trend->sides[side].buckets.items[count->bucket];
		enum side part = id <= window.first ? BEFORE : AFTER;

		if (id > window.baseline && id <= window.end)
			ret[part] += (double)count->weight / seconds[part];
	}
}
