/* recorder: takes records through the model and the unwinder into one history.
 * A sample whose process, file, JIT names or JIT code is not ready waits, copied, in a bounded queue. When the queue is
 * full or the wait too long, it is recorded with what is known by then: waiting can cost a sample its outer frames, but
 * never loses it. */
#pragma once

#include "daemon/capture/perf/drain.h"
#include "daemon/history/history.h"

#include "daemon/pipeline/idle-task.h"
#include "daemon/pipeline/wait-table.h"

TAILQ_HEAD(waiting_list, held_sample);

struct recorder {
	struct model model;
	struct history history;
	struct waiting_list waiting; /* in order of arrival */
	size_t n_waiting, waiting_bytes, waiting_bytes_max;
	struct carried_counts carried;
	struct wait_table waits; /* it has its own queue and bound, and is retried by itself */
	struct stack stack;      /* of the sample that was last unwound */
};

struct recorder_settings {
	uint64_t begin_ns;
	size_t history_bytes, waiting_bytes;
};

/* It must not move afterwards. A zeroed one may be done with too. */
void recorder_init(struct recorder *recorder, struct model model, struct recorder_settings settings);
void recorder_done(struct recorder *recorder);

/* For any record. Side-band records go to the model, so only one recorder may get them. */
void recorder_take(struct recorder *recorder, const struct record *record);
struct record_sink recorder_sink(struct recorder *recorder);

/* For a drain that feeds the recorder. It finds the samples that the recorder would drop without a trace. */
struct idle_judge recorder_idle_judge(struct recorder *recorder);

/* Records the waiting samples that are ready now, and those taken before `give_up_ns` whether they are or not. */
void recorder_retry(struct recorder *recorder, uint64_t give_up_ns);

/* The time of the oldest waiting sample, or FOREVER_NS. */
uint64_t recorder_oldest_waiting_ns(const struct recorder *recorder);

/* These two include the pending waits. */
static inline size_t recorder_count_waiting(const struct recorder *recorder)
{
	return recorder->n_waiting + recorder->waits.n_pending;
}

static inline uint64_t recorder_oldest_unrecorded_ns(const struct recorder *recorder)
{
	return MIN(recorder_oldest_waiting_ns(recorder), wait_table_oldest_pending_ns(&recorder->waits));
}
