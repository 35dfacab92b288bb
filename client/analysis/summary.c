#include "client/analysis/summary.h"

#include <ctype.h>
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

bool function_is_wait(const struct profile *profile, const struct profile_function *function)
{
	return startswith(profile_string(profile, function->name), WAIT_FRAME_PREFIX);
}

const char *function_image_path(const struct profile *profile, const struct profile_function *function)
{
	if (function->image == PROFILE_NO_IMAGE)
		return UNKNOWN_NAME;
	return profile_string(profile, profile->images.items[function->image].path);
}

bool function_is_of_language(const struct profile *profile, const struct profile_function *function)
{
	return function->file != 0 && image_path_is_language(function_image_path(profile, function));
}

const char *function_home(const struct profile *profile, const struct profile_function *function)
{
	if (function_is_of_language(profile, function))
		return profile_string(profile, function->file);
	return function_image_path(profile, function);
}

const char *function_home_name(const struct profile *profile, const struct profile_function *function)
{
	const char *path = function_home(profile, function), *name = path_name(path), *folder;

	if (!function_is_of_language(profile, function) || name == path)
		return name;
	for (folder = name - 1; folder > path && folder[-1] != '/'; folder--)
		if (isdigit((unsigned char)folder[-1]))
			return name;
	return folder;
}

enum frame_kind function_kind(const struct profile *profile, const struct profile_function *function)
{
	const char *image = function_image_path(profile, function);

	if (function->image == PROFILE_NO_IMAGE)
		return KIND_MARK;
	if (function->inlined)
		return KIND_INLINED;
	if (streq(image, KERNEL_IMAGE_PATH))
		return KIND_KERNEL;
	return streq(image, JIT_IMAGE_PATH) || image_path_is_language(image) ? KIND_JIT : KIND_NATIVE;
}

const char *frame_kind_suffix(enum frame_kind kind)
{
	switch (kind) {
	case KIND_KERNEL:
		return "_[k]";
	case KIND_JIT:
		return "_[j]";
	case KIND_INLINED:
		return "_[i]";
	default:
		return "";
	}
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
			} else if (!function->inlined && !function_is_wait(profile, function)) {
				totals.frames += stack->samples;
				totals.unnamed_frames += function->named ? 0 : stack->samples;
			}
		}
	}
	return totals;
}

double stack_weight_squares(const struct profile *profile, const struct profile_stack *stack)
{
	double squares = (double)stack->weight * (double)stack->weight / (double)MAX(stack->samples, 1);

	if (profile->tasks.items[stack->task].wait == 0 || profile->samples_taken == 0)
		return squares;
	return squares * (double)(profile->samples_taken + profile->samples_throttled) / (double)profile->samples_taken;
}

const char *const grouping_names[] = {
	[BY_FUNCTION] = "function", [BY_PROCESS] = "process", [BY_THREAD] = "thread",
	[BY_IMAGE] = "image",       [BY_UNIT] = "unit",       [BY_CONTAINER] = "container",
	[BY_USER] = "user",         [BY_LINE] = "line",       [BY_REASON] = "reason",
	[BY_CPU] = "cpu",           [BY_CGROUP] = "cgroup",   [BY_PARENT] = "parent",
};

int grouping_parse(const char *text, enum grouping *ret, struct complaint *why)
{
	ARRAY_FOREACH(name, grouping_names)
		if (streq(text, *name)) {
			*ret = (enum grouping)(name - grouping_names);
			return 0;
		}
	return complain(why, "Cannot group by '%s'. Use " GROUPING_NAMES ".", text);
}

const char *task_label(const struct profile *profile, enum grouping grouping, const struct profile_task *task)
{
	const uint32_t labels[] = {
		[BY_PROCESS] = task->process_name,
		[BY_THREAD] = task->thread_name,
		[BY_UNIT] = task->unit,
		[BY_CONTAINER] = task->container,
		[BY_USER] = task->uid,
		[BY_REASON] = task->wait,
		[BY_CPU] = task->cpu,
		[BY_CGROUP] = task->cgroup,
		[BY_PARENT] = task->parents,
	};
	const char *label = profile_string(profile, labels[grouping]);
	const struct passwd *user;

	if (!*label)
		return grouping == BY_REASON ? wait_reason_name(WAIT_NONE) : "-";
	if (grouping != BY_USER)
		return label;
	user = getpwuid((uid_t)strtoul(label, NULL, 10));
	return user ? user->pw_name : label;
}

struct row_key {
	uint64_t process;
	uint32_t subject, name;
};

DEFINE_HASH(row_hash, struct row_key, uint32_t);

/* Most frames are only ever seen under one process name, and most rows under one process. */
struct last_row {
	uint32_t id, process_name;
};

DEFINE_VEC(last_row_vec, struct last_row);

struct ranker {
	const struct profile *profile;
	enum grouping grouping;
	struct ranking *rows;
	struct row_hash row_ids; /* plus one */
	struct row_hash processes_seen;
	struct last_row_vec last_rows; /* by frame */
};

static void ranker_done(struct ranker *ranker)
{
	row_hash_done(&ranker->row_ids);
	row_hash_done(&ranker->processes_seen);
	last_row_vec_done(&ranker->last_rows);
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
	case BY_REASON:
		return (struct row_key){ .subject = task->wait };
	case BY_CPU:
		return (struct row_key){ .subject = task->cpu };
	case BY_CGROUP:
		return (struct row_key){ .subject = task->cgroup };
	case BY_PARENT:
		return (struct row_key){ .subject = task->parents };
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

/* Returns its index plus one, or 0 without memory. */
static uint32_t find_row(struct ranker *ranker, uint32_t task, struct profile_frame frame)
{
	uint32_t *id = row_hash_ensure(&ranker->row_ids,
				       key_of(ranker, &ranker->profile->tasks.items[task], frame.function, frame.line));

	if (id && *id == 0 &&
	    ranking_push(ranker->rows,
			 (struct ranked_row){ .function = frame.function, .line = frame.line, .task = task }) == 0)
		*id = (uint32_t)ranker->rows->n;
	return id ? *id : 0;
}

static int count_process(struct ranker *ranker, uint32_t id, uint32_t task_index)
{
	const struct profile_task *tasks = ranker->profile->tasks.items, *task = &tasks[task_index];
	uint32_t *seen = row_hash_ensure(&ranker->processes_seen,
					 (struct row_key){ .process = process_key(task), .subject = id });
	struct ranked_row *row = &ranker->rows->items[id - 1];

	if (!seen)
		return -ENOMEM;
	if (!*seen)
		row->n_processes += (uint32_t)MAX(task->n_processes, 1);
	*seen = true;
	row->has_merged_processes |= (task->merged & MERGED_PROCESSES) != 0;
	if (tasks[row->task].command_line == 0)
		row->task = task_index;
	return 0;
}

/* `serial` is the stack's index plus one. */
static int count_in_row(struct ranker *ranker, uint32_t id, const struct profile_stack *stack, uint32_t serial,
			bool is_self)
{
	struct ranked_row *row = id ? &ranker->rows->items[id - 1] : NULL;

	if (!row)
		return -ENOMEM;
	/* A function that recurses counts once for each stack. */
	if (row->last_stack == serial)
		return 0;
	row->last_stack = serial;
	row->total += stack->weight;
	if (is_self)
		row->self += stack->weight;
	if (row->last_task == stack->task + 1)
		return 0;
	row->last_task = stack->task + 1;
	return count_process(ranker, id, stack->task);
}

static int count_frames(struct ranker *ranker, const struct profile_stack *stack, uint32_t serial)
{
	const struct profile *profile = ranker->profile;
	uint32_t process_name = profile->tasks.items[stack->task].process_name;
	int r = 0;

	for (uint32_t level = 0; level < stack->depth && r == 0; level++) {
		const struct profile_frame *frame = profile_frame_at(profile, stack, level);
		struct last_row *last = &ranker->last_rows.items[frame - profile->frames.items];

		if (last->id == 0 || last->process_name != process_name) {
			if (function_is_outer_mark(profile, frame->function))
				continue;
			*last = (struct last_row){ find_row(ranker, stack->task, *frame), process_name };
		}
		r = count_in_row(ranker, last->id, stack, serial, level == 0);
	}
	return r;
}

static int compare_rows(const void *left, const void *right)
{
	const struct ranked_row *a = left, *b = right;

	if (b->self != a->self)
		return CMP(b->self, a->self);
	if (b->total != a->total)
		return CMP(b->total, a->total);
	if (a->function != b->function)
		return CMP(a->function, b->function);
	return CMP(a->task, b->task);
}

int profile_rank(const struct profile *profile, enum grouping grouping, struct ranking *out)
{
	_cleanup_(ranker_done) struct ranker ranker = { .profile = profile, .grouping = grouping, .rows = out };
	const struct profile_stack_vec *stacks = stacks_for(profile, grouping);
	int r = last_row_vec_extend_to(&ranker.last_rows, profile->frames.n);

	for (uint32_t i = 0; i < stacks->n && r == 0; i++) {
		const struct profile_stack *stack = &stacks->items[i];

		if (grouping_is_by_code(grouping))
			r = count_frames(&ranker, stack, i + 1);
		else
			r = count_in_row(&ranker, find_row(&ranker, stack->task, (struct profile_frame){}), stack,
					 i + 1, true);
	}
	ranking_sort(out, compare_rows);
	return r;
}

static int compare_totals(const void *left, const void *right)
{
	const struct ranked_row *a = left, *b = right;

	return CMP(b->total, a->total) ?: compare_rows(a, b);
}

void ranking_sort_by_total(struct ranking *ranking)
{
	ranking_sort(ranking, compare_totals);
}

bool profile_is_too_small(const struct profile *profile)
{
	uint64_t samples = 0;

	VEC_FOREACH(stack, &profile->stacks)
		samples += stack->samples;
	return samples > 0 && samples < JUDGED_SAMPLES_MIN;
}

const struct profile_task *profile_only_process(const struct profile *profile)
{
	const struct profile_task *only = NULL;

	VEC_FOREACH(stack, stacks_for(profile, BY_PROCESS)) {
		const struct profile_task *task = &profile->tasks.items[stack->task];

		if (task->pid == 0 || (only && process_key(only) != process_key(task)))
			return NULL;
		only = task;
	}
	return only;
}

uint32_t profile_add_mark(struct profile *profile, const char *name)
{
	struct profile_function function = { .image = PROFILE_NO_IMAGE };
	struct profile_frame frame = {};

	if (profile_add_string(profile, name, &function.name) < 0 ||
	    profile_add_function(profile, function, &frame.function) < 0 ||
	    profile_frame_vec_push(&profile->frames, frame) < 0)
		return 0;
	return (uint32_t)profile->frames.n;
}
