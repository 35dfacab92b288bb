#include "tests/fuzz/answers.h"

static void check_stack(const struct profile *profile, const struct profile_stack *stack)
{
	expect(stack->task < profile->tasks.n && stack->first + (size_t)stack->depth <= profile->stack_frames.n);
	for (uint32_t level = 0; level < stack->depth; level++)
		expect(profile->stack_frames.items[stack->first + level] < profile->frames.n);
}

void check_profile(const struct profile *profile)
{
	VEC_FOREACH(stack, &profile->stacks)
		check_stack(profile, stack);
	VEC_FOREACH(stack, &profile->task_totals)
		check_stack(profile, stack);
	VEC_FOREACH(task, &profile->tasks)
		expect(is_safe_to_show(profile_string(profile, task->process_name)) &&
		       is_safe_to_show(profile_string(profile, task->command_line)));
	VEC_FOREACH(frame, &profile->frames)
		expect(frame->function < profile->functions.n && frame->inlined_into <= profile->frames.n);
	VEC_FOREACH(function, &profile->functions)
		expect((function->image == PROFILE_NO_IMAGE || function->image < profile->images.n) &&
		       is_safe_to_show(profile_string(profile, function->name)));
}

static int check_result(int r, const struct complaint *why)
{
	expect(r != -ENOMEM && (r != -EINVAL || *why->text));
	return r;
}

int ask_for_profile(const struct query *query, struct answer_totals *ret)
{
	_cleanup_(profile_done) struct profile profile = {};
	struct complaint why = {};
	int r = check_result(query_profile(query, &profile, &why), &why);

	*ret = (struct answer_totals){ .taken = profile.samples_taken };
	if (r < 0)
		return r;
	check_profile(&profile);
	VEC_FOREACH(stack, &profile.stacks) {
		expect(stack->depth > 0);
		ret->selected += stack->samples;
	}
	return 0;
}

static uint64_t number_in(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static struct answer_totals add_up(const json_t *answer, const char *list)
{
	struct answer_totals totals = { .taken = number_in(answer, "samples_taken") };
	const json_t *items = json_object_get(answer, list);

	for (size_t i = 0; i < json_array_size(items); i++)
		totals.selected += number_in(json_array_get(items, i), "samples");
	return totals;
}

int ask_for_timeline(const struct query *query, struct answer_totals *ret)
{
	_cleanup_(json_decrefp) json_t *answer = NULL;
	struct complaint why = {};
	int r = check_result(query_timeline(query, &answer, &why), &why);

	expect(json_array_size(json_object_get(answer, "buckets")) <= query->n_buckets_max);
	*ret = add_up(answer, "buckets");
	return r;
}

int ask_for_sightings(const struct query *query, struct answer_totals *ret)
{
	_cleanup_(json_decrefp) json_t *answer = NULL;
	struct complaint why = {};
	int r = check_result(query_sightings(query, &answer, &why), &why);

	*ret = add_up(answer, "processes");
	return r;
}
