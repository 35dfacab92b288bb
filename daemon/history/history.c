#include "daemon/history/history.h"

#include "common/clock.h"
#include "common/profile.h"

/* Longer segments share more stacks, but keep more than was asked for. */
#define SEGMENT_SECONDS 30
#define SEGMENTS_PER_BUDGET 8

void history_init(struct history *history, uint64_t begin_ns, size_t max_bytes)
{
	*history = (struct history){ .begin_at = begin_ns, .max_bytes = max_bytes };
}

int history_start_clock(struct history *history, struct clock_reading now)
{
	int r = timebase_start(&history->timebase, history->begin_at, now);

	history->begin_at = history->timebase.run.begin_at;
	return r;
}

void history_done(struct history *history)
{
	VEC_FOREACH(segment, &history->segments)
		segment_done(segment);
	segment_vec_done(&history->segments);
	timebase_done(&history->timebase);
}

size_t history_bytes(const struct history *history)
{
	size_t bytes = 0;

	VEC_FOREACH(segment, &history->segments)
		bytes += segment_bytes(segment);
	return bytes;
}

static void drop_oldest(struct history *history)
{
	struct segment *oldest = &history->segments.items[0];

	history->begin_at = MAX(history->begin_at, (oldest->last_second + UINT64_C(1)) * NS_PER_S);
	segment_done(oldest);
	segment_vec_splice(&history->segments, 0, 1, NULL, 0);
	history->n_dropped++;
}

void history_expire(struct history *history, uint64_t oldest_ns)
{
	uint64_t oldest_second = timebase_at(&history->timebase, oldest_ns) / NS_PER_S;

	while (history->segments.n > 0 && history->segments.items[0].last_second < oldest_second)
		drop_oldest(history);
	history->begin_at = MAX(history->begin_at, oldest_second * NS_PER_S);
	timebase_expire(&history->timebase, history->begin_at);
}

void history_drop_stored(struct history *history, uint64_t stored_until_at, size_t kept_bytes)
{
	while (history_bytes(history) > kept_bytes &&
	       history->segments.items[0].last_second < stored_until_at / NS_PER_S)
		drop_oldest(history);
}

static bool has_room(const struct history *history, const struct segment *segment, uint32_t second)
{
	return second < segment->first_second + SEGMENT_SECONDS &&
	       segment_bytes(segment) < history->max_bytes / SEGMENTS_PER_BUDGET;
}

/* NULL without memory. */
static struct segment *open_segment(struct history *history, uint32_t second)
{
	struct segment_vec *segments = &history->segments;
	struct segment *last = segments->n > 0 ? &VEC_LAST(segments) : NULL;

	if (last && has_room(history, last, second))
		return last;
	if (last)
		segment_seal(last);
	while (last && segments->n > 0 &&
	       history_bytes(history) > history->max_bytes - history->max_bytes / SEGMENTS_PER_BUDGET)
		drop_oldest(history);
	if (segment_vec_push(segments, (struct segment){ .first_second = second, .last_second = second }) < 0)
		return NULL;
	return &VEC_LAST(segments);
}

static uint32_t second_of(const struct history *history, const struct record *record)
{
	return (uint32_t)(MAX(timebase_at(&history->timebase, record->time_ns), history->closed_at) / NS_PER_S);
}

/* NULL without memory. */
static struct tally *tally_at(struct history *history, const struct record *record)
{
	uint32_t second = second_of(history, record);
	struct segment *segment = open_segment(history, second);

	return segment ? segment_tally(segment, second) : NULL;
}

void history_add_missing(struct history *history, const struct record *record)
{
	struct tally *tally = tally_at(history, record);

	*(record->type == RECORD_LOST ? &history->totals.lost : &history->totals.throttled) += record->n_samples;
	if (tally)
		*(record->type == RECORD_LOST ? &tally->lost : &tally->throttled) += record->n_samples;
}

void history_pass_over(struct history *history, const struct record *record)
{
	struct tally *tally = tally_at(history, record);

	if (tally)
		tally->taken++;
}

struct task task_of_sample(const struct record *record, const struct process *process, struct cgroup *cgroup)
{
	struct task task = { .cgroup = cgroup, .pid = record->pid, .tid = record->tid, .uid = UID_UNKNOWN };

	if (process) {
		task.identity = process->identity;
		task.uid = owners_at(&process->owners, record->time_ns);
		task.may_be_undumpable = process_may_be_undumpable(process, record->time_ns);
		STRING_SET(task.process_name, threads_name_at(&process->threads, record->pid, record->time_ns));
		STRING_SET(task.thread_name, threads_name_at(&process->threads, record->tid, record->time_ns));
	} else if (record->pid == 0) {
		STRING_SET(task.process_name, OUTSIDE_NAME);
		STRING_SET(task.thread_name, OUTSIDE_NAME);
	}
	return task;
}

void history_add(struct history *history, const struct record *record, const struct task *task,
		 const struct stack *stack)
{
	uint32_t second = second_of(history, record);
	struct segment *segment = open_segment(history, second);

	if (!segment || segment_add(segment, second, task, stack, &record->sample) < 0) {
		history_add_missing(
			history, &(struct record){ .type = RECORD_LOST, .time_ns = record->time_ns, .n_samples = 1 });
		return;
	}
	history->totals.samples++;
	history->totals.with_user_frames += stack->has_user_frames;
	history->totals.truncated += stack->is_truncated;
}

void history_add_sample(struct history *history, const struct record *record, const struct process *process,
			struct cgroup *cgroup, const struct stack *stack)
{
	struct task task = task_of_sample(record, process, cgroup);

	history_add(history, record, &task, stack);
}

struct task task_of_interrupt(const char *name)
{
	struct task task = { .uid = UID_UNKNOWN };

	STRING_SET(task.process_name, name);
	STRING_SET(task.thread_name, name);
	return task;
}

void history_add_interrupt(struct history *history, const struct record *record, const char *name,
			   const struct stack *stack)
{
	struct task task = task_of_interrupt(name);

	history_add(history, record, &task, stack);
}
