#include "client/summary.h"

#include <pwd.h>

bool function_is_mark(const struct profile *profile, const struct profile_function *function, const char *name)
{
	return function->image == PROFILE_NO_IMAGE && streq(profile_string(profile, function->name), name);
}

bool function_is_outer_mark(const struct profile *profile, uint32_t function)
{
	return function_is_mark(profile, &profile->functions.items[function], TRUNCATED_NAME) ||
	       function_is_mark(profile, &profile->functions.items[function], INFERRED_NAME);
}

struct totals profile_totals(const struct profile *profile)
{
	struct totals totals = {};

	VEC_FOREACH(stack, &profile->stacks) {
		totals.samples += stack->samples;
		totals.weight += stack->weight;
		for (uint32_t level = 0; level < stack->depth; level++) {
			const struct profile_function *function =
				&profile->functions.items[profile_function_at(profile, stack, level)];

			if (function_is_mark(profile, function, TRUNCATED_NAME)) {
				totals.truncated_samples += stack->samples;
			} else if (function_is_mark(profile, function, INFERRED_NAME)) {
				totals.inferred_samples += stack->samples;
			} else if (!function->inlined) {
				totals.frames += stack->samples;
				totals.unnamed_frames += function->named ? 0 : stack->samples;
			}
		}
	}
	return totals;
}

int grouping_parse(const char *text, enum grouping *ret, struct complaint *why)
{
	static const char *const names[] = {
		[BY_FUNCTION] = "function", [BY_PROCESS] = "process",     [BY_THREAD] = "thread", [BY_IMAGE] = "image",
		[BY_UNIT] = "unit",         [BY_CONTAINER] = "container", [BY_USER] = "user",     [BY_LINE] = "line"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (streq(text, names[i])) {
			*ret = (enum grouping)i;
			return 0;
		}
	return complain(why, "Cannot group by '%s'. Use " GROUPING_NAMES ".", text);
}

const char *task_label(const struct profile *profile, enum grouping grouping, const struct profile_task *task)
{
	const uint32_t labels[] = { [BY_PROCESS] = task->process_name,
				    [BY_THREAD] = task->thread_name,
				    [BY_UNIT] = task->unit,
				    [BY_CONTAINER] = task->container,
				    [BY_USER] = task->uid };
	const char *label = profile_string(profile, labels[grouping]);
	const struct passwd *user = grouping == BY_USER && *label ? getpwuid((uid_t)strtoul(label, NULL, 10)) : NULL;

	return user ? user->pw_name : *label ? label : "-";
}

struct row_key {
	uint64_t process;
	uint32_t subject, name;
};

DEFINE_HASH(row_hash, struct row_key, uint32_t);

struct ranker {
	const struct profile *profile;
	enum grouping grouping;
	struct ranking *rows;
	struct row_hash row_ids; /* plus one */
	struct row_hash processes_seen;
};

static void ranker_done(struct ranker *ranker)
{
	row_hash_done(&ranker->row_ids);
	row_hash_done(&ranker->processes_seen);
}

static uint64_t process_key(const struct profile_task *task)
{
	return task->process_serial ? task->process_serial << 1 | 1 : (uint64_t)task->pid << 1;
}

static struct row_key key_of(const struct ranker *ranker, const struct profile_task *task, uint32_t function,
			     uint32_t line)
{
	switch (ranker->grouping) {
	case BY_LINE:
		return (struct row_key){ line, function, task->process_name };
	case BY_USER:
		return (struct row_key){ .subject = task->uid };
	case BY_FUNCTION:
		return (struct row_key){ .subject = function, .name = task->process_name };
	case BY_IMAGE:
		return (struct row_key){ .subject = ranker->profile->functions.items[function].image,
					 .name = task->process_name };
	case BY_UNIT:
		return (struct row_key){ .subject = task->unit };
	case BY_CONTAINER:
		return (struct row_key){ .subject = task->container };
	case BY_THREAD:
		return (struct row_key){ process_key(task), task->tid, task->thread_name };
	default:
		return (struct row_key){ process_key(task), task->executable, task->process_name };
	}
}

static int count_frame(struct ranker *ranker, uint32_t stack_index, uint32_t level)
{
	const struct profile *profile = ranker->profile;
	const struct profile_stack *stack = &stacks_for(profile, ranker->grouping)->items[stack_index];
	const struct profile_task *task = &profile->tasks.items[stack->task];
	const struct profile_frame *frame =
		stack->depth > 0 ? profile_frame_at(profile, stack, level) : &(struct profile_frame){};
	uint32_t function = frame->function, line = frame->line, *id, *seen;
	struct ranked_row *row;

	if (stack->depth > 0 && function_is_outer_mark(profile, function))
		return 0;
	id = row_hash_ensure(&ranker->row_ids, key_of(ranker, task, function, line));
	if (!id || (*id == 0 &&
		    ranking_push(ranker->rows,
				 (struct ranked_row){ .function = function, .line = line, .task = stack->task }) < 0))
		return -ENOMEM;
	*id = *id ?: (uint32_t)ranker->rows->n;
	row = &ranker->rows->items[*id - 1];
	if (TAKE(row->last_stack, stack_index + 1) == stack_index + 1)
		return 0;

	seen = row_hash_ensure(&ranker->processes_seen,
			       (struct row_key){ .process = process_key(task), .subject = *id });
	if (!seen)
		return -ENOMEM;
	row->n_processes += TAKE(*seen, true) ? 0 : (uint32_t)MAX(task->n_processes, 1);
	row->has_merged_processes |= (task->merged & MERGED_PROCESSES) != 0;
	if (profile->tasks.items[row->task].command_line == 0)
		row->task = stack->task;
	row->total += stack->weight;
	row->self += level == 0 ? stack->weight : 0;
	return 0;
}

static int compare_rows(const void *left, const void *right)
{
	const struct ranked_row *a = left, *b = right;

	return CMP(b->self, a->self) ?: CMP(b->total, a->total) ?: CMP(a->function, b->function) ?: CMP(a->task, b->task);
}

int profile_rank(const struct profile *profile, enum grouping grouping, struct ranking *out)
{
	_cleanup_(ranker_done) struct ranker ranker = { .profile = profile, .grouping = grouping, .rows = out };
	const struct profile_stack_vec *stacks = stacks_for(profile, grouping);

	for (uint32_t i = 0; i < stacks->n; i++) {
		uint32_t depth = grouping_is_by_code(grouping) ? stacks->items[i].depth : 1;

		for (uint32_t level = 0; level < depth; level++)
			if (count_frame(&ranker, i, level) < 0)
				return -ENOMEM;
	}
	ranking_sort(out, compare_rows);
	return 0;
}
