#include "client/view/trail.h"

/* Where a step's function or image is. */
static const char *home_of(const struct profile *profile, enum grouping by, const struct profile_function *function)
{
	return by == BY_IMAGE ? function_image_path(profile, function) : function_home(profile, function);
}

void trail_done(struct trail *trail)
{
	step_vec_done(&trail->steps);
	strtab_done(&trail->strings);
}

static const char *name_of(const struct profile *profile, enum grouping by, const struct profile_task *task)
{
	switch (by) {
	case BY_UNIT:
		return profile_string(profile, task->unit);
	case BY_CONTAINER:
		return profile_string(profile, task->container);
	case BY_USER:
		return profile_string(profile, task->uid);
	case BY_REASON:
		return task_label(profile, by, task);
	case BY_THREAD:
		return profile_string(profile, task->thread_name);
	default:
		return profile_string(profile, task->process_name);
	}
}

int trail_push(struct trail *trail, const struct profile *profile, enum grouping by, const struct ranked_row *row)
{
	const struct profile_function *function = &profile->functions.items[row->function];
	const struct profile_task *task = &profile->tasks.items[row->task];
	struct step step = { by == BY_LINE ? BY_FUNCTION : by, .pid = task->pid, .tid = task->tid,
			     .is_inlined = function->inlined };
	const char *image = home_of(profile, by, function), *name = profile_string(profile, function->name);
	const char *label = by == BY_IMAGE ? path_name(image) : name;
	char with_id[256];

	if (!grouping_is_by_code(by)) {
		name = name_of(profile, by, task);
		if (*name)
			label = task_label(profile, by, task);
		else if (by == BY_UNIT)
			label = "no unit";
		else if (by == BY_CONTAINER)
			label = "no container";
		else
			label = "-";
	}
	if ((by == BY_PROCESS || by == BY_THREAD) && task->pid != 0) {
		snprintf(with_id, sizeof(with_id), by == BY_PROCESS ? "%s[%u]" : "%s (thread %u)", name,
			 by == BY_PROCESS ? task->pid : task->tid);
		label = with_id;
	}
	if (strtab_add(&trail->strings, name, &step.name) < 0 || strtab_add(&trail->strings, label, &step.label) < 0 ||
	    strtab_add(&trail->strings, image, &step.image) < 0 ||
	    strtab_add(&trail->strings, profile_string(profile, task->process_name), &step.process_name) < 0)
		return -ENOMEM;
	return step_vec_push(&trail->steps, step);
}

void trail_pop(struct trail *trail)
{
	if (--trail->steps.n == 0)
		trail_done(trail);
}

const struct step *trail_focus(const struct trail *trail)
{
	const struct step *focus = NULL;

	VEC_FOREACH(step, &trail->steps)
		focus = grouping_is_by_code(step->by) ? step : focus;
	return focus;
}

bool trail_needs_whole_answer(const struct trail *trail, enum grouping shown)
{
	VEC_FOREACH(step, &trail->steps)
		if (!grouping_is_by_code(step->by) || !grouping_is_by_code(shown))
			return true;
	return false;
}

char *trail_describe(const struct trail *trail)
{
	const struct step *focus = trail_focus(trail);
	const char *separator = "";
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	VEC_FOREACH(step, &trail->steps)
		if (!grouping_is_by_code(step->by))
			fprintf(out, "%s%s", TAKE(separator, " > "), strtab_get(&trail->strings, step->label));
	if (focus)
		fprintf(out, "%s > %s", *separator ? "" : strtab_get(&trail->strings, focus->process_name),
			strtab_get(&trail->strings, focus->label));
	fclose(out);
	return text;
}

static bool is_named(const struct trail *trail, uint32_t string, const char *name)
{
	return streq(strtab_get(&trail->strings, string), name);
}

static bool takes_task(const struct trail *trail, const struct profile *profile, const struct profile_task *task)
{
	VEC_FOREACH(step, &trail->steps) {
		if (grouping_is_by_code(step->by))
			continue;
		if (!is_named(trail, step->name, name_of(profile, step->by, task)) ||
		    (step->by == BY_PROCESS && step->pid != task->pid) ||
		    (step->by == BY_THREAD && (step->tid != task->tid || step->pid != task->pid)))
			return false;
	}
	return true;
}

static bool is_in_focus(const struct trail *trail, const struct step *focus, const struct profile *profile,
			const struct profile_function *function)
{
	return is_named(trail, focus->image, home_of(profile, focus->by, function)) &&
	       (focus->by == BY_IMAGE || (is_named(trail, focus->name, profile_string(profile, function->name)) &&
					  focus->is_inlined == (function->inlined != 0)));
}

static bool passes_focus(const struct scope *scope, const struct profile_stack *stack)
{
	for (uint32_t level = 0; level < stack->depth; level++)
		if (scope->is_focus.items[profile_function_at(&scope->profile, stack, level)])
			return true;
	return false;
}

int trail_narrow(const struct trail *trail, const struct profile *profile, struct scope *ret)
{
	const struct step *focus = trail_focus(trail);

	ret->profile = *profile;
	ret->profile.stacks = (struct profile_stack_vec){};
	if (trail->steps.n > 0)
		ret->profile.task_totals = (struct profile_stack_vec){};
	if (focus && byte_vec_extend_to(&ret->is_focus, profile->functions.n) < 0)
		return -ENOMEM;
	for (size_t i = 0; focus && i < ret->is_focus.n; i++)
		ret->is_focus.items[i] = (char)is_in_focus(trail, focus, profile, &profile->functions.items[i]);
	VEC_FOREACH(stack, &profile->stacks) {
		const struct profile_task *task = &profile->tasks.items[stack->task];

		if (!takes_task(trail, profile, task))
			continue;
		ret->whole += stack->weight;
		if (focus && (!is_named(trail, focus->process_name, profile_string(profile, task->process_name)) ||
			      !passes_focus(ret, stack)))
			continue;
		ret->weight += stack->weight;
		if (profile_stack_vec_push(&ret->profile.stacks, *stack) < 0)
			return -ENOMEM;
	}
	return 0;
}

void scope_done(struct scope *scope)
{
	profile_stack_vec_done(&scope->profile.stacks);
	byte_vec_done(&scope->is_focus);
	*scope = (struct scope){};
}
