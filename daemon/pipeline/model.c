#include "daemon/pipeline/model.h"

bool model_resolve(const struct model *model, const struct record *record, bool can_wait,
		   struct unwind_progress *progress, struct stack *stack, struct resolved *ret)
{
	struct process *process = machine_resolve(model->machine, record);
	struct cgroup *cgroup =
		cgroups_resolve(machine_cgroups(model->machine), record->sample.cgroup_id, record->time_ns);
	struct unwind_request request = {
		.record = record,
		.process = process,
		.catalog = model->catalog,
		.memory = model->memory,
		.can_wait = can_wait,
	};

	if (can_wait && process && process->knowledge == KNOWN_SOON)
		return false;
	if (!unwind(&request, progress, stack))
		return false;
	if (process && !record->sample.in_kernel && !stack->frames[0].image)
		process->is_out_of_date = true;
	*ret = (struct resolved){ process, task_of_sample(record, process, cgroup) };
	return true;
}

struct held_sample *held_sample_new(const struct record *record, const struct unwind_progress *progress)
{
	struct record copy = *record;
	struct cursor *parts[] = {
		&copy.sample.kernel_chain, &copy.sample.user_chain, &copy.sample.registers,    &copy.sample.stack,
		&copy.sample.weights,      &copy.sample.copy,       &copy.sample.kernel_names, &copy.sample.other_stack,
	};
	size_t size = sizeof(struct held_sample);
	struct held_sample *held;
	uint8_t *end;

	if (progress->n_stack_bytes != 0)
		copy.sample.stack.left = progress->n_stack_bytes;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		size += parts[i]->left;
	held = malloc(size);
	if (!held)
		return NULL;

	end = held->bytes;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		struct cursor *part = parts[i];

		if (part->left > 0)
			memcpy(end, part->at, part->left);
		*part = cursor_over(end, part->left);
		end += part->left;
	}
	held->record = copy;
	held->size = size;
	held->progress = *progress;
	return held;
}

void held_sample_free(struct held_sample *held)
{
	if (held)
		unwind_progress_done(&held->progress);
	free(held);
}
