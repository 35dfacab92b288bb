/* history: the samples of the recent past, counted by second, in a bounded amount of memory. */
#pragma once

#include "daemon/history/segment.h"

DEFINE_VEC(segment_vec, struct segment);

/* Since the start, whatever has been dropped since. */
struct history_totals {
	uint64_t samples, with_user_frames, truncated, inferred, lost, throttled;
};

struct history {
	struct segment_vec segments; /* oldest first; only the last takes samples */
	uint64_t begin_ns;           /* nothing has been dropped from here on */
	size_t max_bytes;
	struct history_totals totals;
};

void history_init(struct history *history, uint64_t begin_ns, size_t max_bytes);
void history_done(struct history *history);

/* `process` and `cgroup` are NULL if they are not known. A sample for which there is no memory counts as lost. */
void history_add_sample(struct history *history, const struct record *record, const struct process *process,
			struct cgroup *cgroup, const struct stack *stack);

/* For RECORD_LOST and RECORD_THROTTLED. */
void history_add_missing(struct history *history, const struct record *record);

/* Drops what is wholly older than `oldest_ns`. */
void history_expire(struct history *history, uint64_t oldest_ns);

size_t history_bytes(const struct history *history);
