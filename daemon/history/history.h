/* history: the samples of the recent past, counted by second, in a bounded amount of memory. */
#pragma once

#include "daemon/history/segment.h"
#include "daemon/history/timebase.h"

#define HISTORY_NS (300 * NS_PER_S)

DEFINE_VEC(segment_vec, struct segment);

/* Since the start, whatever has been dropped since. */
struct history_totals {
	uint64_t samples, with_user_frames, truncated, lost, throttled;
};

struct history {
	struct segment_vec segments; /* oldest first; only the last takes samples */
	struct timebase timebase;
	uint64_t begin_at;  /* nothing has been dropped from here on */
	uint64_t closed_at; /* what is earlier has gone to the store, so a late sample counts as of this time */
	uint64_t n_dropped; /* with its index, this gives a segment a lasting number */
	size_t max_bytes;
	struct history_totals totals;
};

/* Its clock is that of the records, until history_start_clock(). */
void history_init(struct history *history, uint64_t begin_ns, size_t max_bytes);
int history_start_clock(struct history *history, struct clock_reading now);
void history_done(struct history *history);

/* `process` and `cgroup` are NULL if they are not known. A sample for which there is no memory counts as lost. */
void history_add_sample(struct history *history, const struct record *record, const struct process *process,
			struct cgroup *cgroup, const struct stack *stack);

void history_add(struct history *history, const struct record *record, const struct task *task,
		 const struct stack *stack);

#define ALL_EVENTS UINT32_MAX
static inline struct history_totals history_totals(const struct history *history, uint32_t events)
{
	return history->totals;
}

/* For an interrupt on an otherwise idle CPU. It counts as a process of that name, with pid 0 and no user. */
void history_add_interrupt(struct history *history, const struct record *record, const char *name,
			   const struct stack *stack);

/* Who took a sample. It borrows the identity and the cgroup. */
struct task task_of_sample(const struct record *record, const struct process *process, struct cgroup *cgroup);
struct task task_of_interrupt(const char *name);

/* A sample that nobody wants still counts as taken, so that the share of lost ones is true. */
void history_pass_over(struct history *history, const struct record *record);

/* For RECORD_LOST and RECORD_THROTTLED. */
void history_add_missing(struct history *history, const struct record *record);

/* Drops what is older than `oldest_ns`, on the records' clock. */
void history_expire(struct history *history, uint64_t oldest_ns);

/* Drops the segments that the store has all of, until only so much is left. */
void history_drop_stored(struct history *history, uint64_t stored_until_at, size_t kept_bytes);

size_t history_bytes(const struct history *history);
