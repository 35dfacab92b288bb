#include "daemon/history/history.h"

/* Longer segments share more stacks, but keep more than was asked for. */
#define SEGMENT_SECONDS 30

/* A segment may take this part of history's memory, which is then the most that dropping one frees. */
#define SEGMENTS_PER_BUDGET 8

/* A task and a row in each segment, with room for their tables to have doubled. */
#define BYTES_PER_WAITER (SEGMENTS_PER_BUDGET * 512)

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

struct history_totals history_totals(const struct history *history, uint32_t events)
{
	struct history_totals sum = {};

	for (uint32_t left = events; left != 0; left &= left - 1) {
		const struct history_totals *totals = &history->totals_by_event[__builtin_ctz(left)];

		sum.samples += totals->samples;
		sum.with_user_frames += totals->with_user_frames;
		sum.truncated += totals->truncated;
		sum.lost += totals->lost;
		sum.throttled += totals->throttled;
	}
	return sum;
}

struct tally history_tally(const struct history *history, uint32_t second, uint32_t events)
{
	struct tally sum = {};

	/* Late samples can put one second into several segments. */
	VEC_FOREACH(segment, &history->segments)
		segment_sum_tallies(segment, second, events, &sum);
	return sum;
}

static void drop_oldest(struct history *history)
{
	struct segment *oldest = &history->segments.items[0];
	uint64_t end_at = (oldest->last_second + UINT64_C(1)) * NS_PER_S;

	history->begin_at = MAX(history->begin_at, end_at);
	segment_done(oldest);
	segment_vec_splice(&history->segments, 0, 1, NULL, 0);
	history->n_dropped++;
}

static bool oldest_ends_before(const struct history *history, uint64_t second)
{
	return history->segments.n > 0 && history->segments.items[0].last_second < second;
}

void history_expire(struct history *history, uint64_t oldest_ns)
{
	uint64_t oldest_second = timebase_at(&history->timebase, oldest_ns) / NS_PER_S;

	while (oldest_ends_before(history, oldest_second))
		drop_oldest(history);
	history->begin_at = MAX(history->begin_at, oldest_second * NS_PER_S);
	timebase_expire(&history->timebase, history->begin_at);
}

void history_drop_stored(struct history *history, uint64_t stored_until_at, size_t kept_bytes)
{
	while (oldest_ends_before(history, stored_until_at / NS_PER_S) && history_bytes(history) > kept_bytes)
		drop_oldest(history);
}

/* The segment that takes the samples of that second. NULL without memory. */
static struct segment *open_segment(struct history *history, uint32_t second)
{
	size_t max_bytes = history->max_bytes + history->n_waiters * BYTES_PER_WAITER;
	size_t segment_bytes_max = max_bytes / SEGMENTS_PER_BUDGET;
	struct segment_vec *segments = &history->segments;

	if (segments->n > 0) {
		struct segment *last = &VEC_LAST(segments);

		if (second < last->first_second + SEGMENT_SECONDS && segment_bytes(last) < segment_bytes_max)
			return last;
		segment_seal(last);
	}

	/* The new one must have room to grow. */
	while (segments->n > 0 && history_bytes(history) > max_bytes - segment_bytes_max)
		drop_oldest(history);
	if (segment_vec_push(segments, (struct segment){ .first_second = second, .last_second = second }) < 0)
		return NULL;
	return &VEC_LAST(segments);
}

static uint32_t second_of(const struct history *history, uint64_t time_ns)
{
	uint64_t at = timebase_at(&history->timebase, time_ns);

	return (uint32_t)(MAX(at, history->closed_at) / NS_PER_S);
}

/* Without memory, the counts of that second stay short of the totals. */
static void add_to_tally(struct history *history, uint32_t second, uint32_t event, struct tally added)
{
	struct segment *segment = open_segment(history, second);
	struct tally *tally;

	if (!segment)
		return;
	tally = segment_ensure_tally(segment, second, event);
	if (tally)
		tally_add(tally, &added);
}

static void count_missing(struct history *history, uint32_t second, uint32_t event, struct tally missing)
{
	assert(event < EVENTS_MAX);

	history->totals_by_event[event].lost += missing.lost;
	history->totals_by_event[event].throttled += missing.throttled;
	add_to_tally(history, second, event, missing);
}

void history_add_missing(struct history *history, const struct record *record)
{
	struct tally missing = {};

	assert(record->type == RECORD_LOST || record->type == RECORD_THROTTLED);

	if (record->type == RECORD_LOST)
		missing.lost = record->n_samples;
	else
		missing.throttled = record->n_samples;
	count_missing(history, second_of(history, record->time_ns), record->event, missing);
}

void history_pass_over(struct history *history, const struct record *record)
{
	uint32_t event = sample_tallied_event(&record->sample);

	add_to_tally(history, second_of(history, record->time_ns), event, (struct tally){ .taken = 1 });
}

void history_add(struct history *history, const struct record *record, const struct task *task,
		 const struct stack *stack)
{
	uint32_t second = second_of(history, record->time_ns);
	uint32_t event = sample_tallied_event(&record->sample);
	struct segment *segment = open_segment(history, second);
	struct history_totals *totals;

	if (!segment || segment_add(segment, second, task, stack, &record->sample) < 0) {
		count_missing(history, second, event, (struct tally){ .lost = 1 });
		return;
	}
	totals = &history->totals_by_event[event];
	totals->samples++;
	totals->with_user_frames += stack->has_user_frames;
	totals->truncated += stack->is_truncated;
}

struct wait_period history_wait_period(const struct history *history, const struct thread_visit *visit)
{
	/* The middle is in the right second even if the visitor's idea of seconds is a little off. */
	uint32_t second = second_of(history, visit->begin_ns + visit->period_ns / 2);

	return (struct wait_period){ second, (uint16_t)visit->event, 1, visit->period_ns };
}

void history_tally_waits(struct history *history, struct wait_period period, struct tally tally)
{
	history->totals_by_event[period.event].samples += tally.taken;
	history->totals_by_event[period.event].lost += tally.lost;
	history->totals_by_event[period.event].throttled += tally.throttled;
	add_to_tally(history, period.second, period.event, tally);
}

static struct row_mark mark_last_row(const struct history *history)
{
	return (struct row_mark){ (uint32_t)(history->n_dropped + history->segments.n),
				  (uint32_t)VEC_LAST(&history->segments).rows.n - 1 };
}

bool history_repeat_wait(struct history *history, struct wait_period period, struct row_mark *mark)
{
	struct row_vec *rows;
	struct row *row, next;

	if (history->segments.n == 0 || mark->segment != mark_last_row(history).segment ||
	    period.second > VEC_LAST(&history->segments).last_second ||
	    period.second < VEC_LAST(&history->segments).first_second)
		return false;
	rows = &VEC_LAST(&history->segments).rows;
	row = &rows->items[mark->row];
	if (row->key.second + row->n_repeats + 1 == period.second && row->samples == 1 &&
	    row->weight == period.weight) {
		row->n_repeats++;
		return true;
	}
	if (row->key.second == period.second && row->n_repeats == 0) {
		row->samples++;
		row->weight += period.weight;
		return true;
	}
	next = (struct row){ .key = row->key, .samples = 1, .weight = period.weight };
	next.key.second = period.second;
	if (row_vec_push(rows, next) < 0)
		return false;
	*mark = mark_last_row(history);
	return true;
}

struct row_mark history_add_wait(struct history *history, struct wait_period period, const struct task *task,
				 const struct stack *stack, uint16_t cpu)
{
	uint32_t second = MAX(period.second, (uint32_t)(history->closed_at / NS_PER_S));
	struct row row = { .key = { .second = second, .cpu = cpu, .event = period.event },
			   .samples = period.samples,
			   .weight = period.weight };
	struct segment *segment = open_segment(history, second);

	if (!segment || segment_add_wait(segment, row, task, stack) < 0)
		return (struct row_mark){};
	return mark_last_row(history);
}
