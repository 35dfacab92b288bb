/* history: the samples of the recent past, counted by second, in a bounded amount of memory.
 * The loop adds to it, the store copies from it, and a query reads a forked copy of it. It reads no clock: a record's
 * time is given, and its timebase turns that into history's own (the names that end in _at). */
#pragma once

#include "daemon/history/segment.h"
#include "daemon/history/timebase.h"

/* How far back memory answers. */
#define HISTORY_NS (300 * NS_PER_S)

DEFINE_VEC(segment_vec, struct segment);

/* Counts of samples since the start, whatever has been dropped since. */
struct history_totals {
	uint64_t samples, with_user_frames, truncated, lost, throttled;
};

struct history {
	struct segment_vec segments; /* oldest first; only the last takes samples */
	struct timebase timebase;
	uint64_t begin_at;  /* nothing has been dropped from here on */
	uint64_t closed_at; /* what is earlier has gone to the store, so a late sample counts as of this time */
	uint64_t n_dropped; /* segments; added to a segment's index, it gives a number that lasts */
	size_t max_bytes;
	size_t n_waiters;      /* threads that wait now. Each adds to that bound, so that none crowds samples out. */
	uint64_t last_wait_at; /* when a wait last began */
	struct history_totals totals_by_event[EVENTS_MAX];
};

/* Its clock is that of the records, as a recording needs, until history_start_clock(). */
void history_init(struct history *history, uint64_t begin_ns, size_t max_bytes);
int history_start_clock(struct history *history, struct clock_reading now);
void history_done(struct history *history);

/* Takes references on what the task and the stack point to. A sample for which there is no memory counts as lost. */
void history_add(struct history *history, const struct record *record, const struct task *task,
		 const struct stack *stack);

/* A sample that nobody wants still counts as taken, so that the share of lost ones is true. */
void history_pass_over(struct history *history, const struct record *record);

/* For RECORD_LOST and RECORD_THROTTLED. */
void history_add_missing(struct history *history, const struct record *record);

/* Where a thread's wait was last counted. A zeroed mark is nowhere. */
struct row_mark {
	uint32_t segment; /* its lasting number plus one */
	uint32_t row;
};

/* One period of visits, which counts as of its beginning. */
struct wait_period {
	uint32_t second;
	uint16_t event;
	uint32_t samples; /* 1, unless several periods of that second have been put together */
	uint64_t weight;
};

struct wait_period history_wait_period(const struct history *history, const struct thread_visit *visit);

/* Once for each period, before its waits. A wait that is not added for want of memory stays tallied as taken. */
void history_tally_waits(struct history *history, struct wait_period period, struct tally tally);

/* Counts the same task, stack and CPU as at the mark, and moves that. False if the wait must be added afresh. */
bool history_repeat_wait(struct history *history, struct wait_period period, struct row_mark *mark);

struct row_mark history_add_wait(struct history *history, struct wait_period period, const struct task *task,
				 const struct stack *stack, uint16_t cpu);

/* The sum over a set of events, such as ALL_EVENTS. */
struct history_totals history_totals(const struct history *history, uint32_t events);

/* The sum over a set of events, for one second of history's clock. */
struct tally history_tally(const struct history *history, uint32_t second, uint32_t events);

/* Drops what is older than `oldest_ns`, on the records' clock. */
void history_expire(struct history *history, uint64_t oldest_ns);

/* Drops the segments that the store has all of, oldest first, until only `kept_bytes` are left. */
void history_drop_stored(struct history *history, uint64_t stored_until_at, size_t kept_bytes);

size_t history_bytes(const struct history *history);
