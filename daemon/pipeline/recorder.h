/* recorder: takes the records of either source through the model and the unwinder into history.
 * A sample whose process, image, JIT names or JIT code is not ready waits, copied, in a bounded queue. When the queue
 * is full or the wait too long, it is recorded with what is known by then: waiting can cost a sample its outer frames,
 * but never loses it.
 */
#pragma once

#include "daemon/capture/perf/drain.h"
#include "daemon/history/history.h"
#include "daemon/pipeline/idle-task.h"

struct waiting_sample;
TAILQ_HEAD(waiting_list, waiting_sample);

struct recorder {
	struct catalog *catalog;
	struct machine *machine;
	struct history *history;
	struct live_memory *memory;
	struct waiting_list waiting; /* in order of arrival */
	size_t n_waiting, waiting_bytes;
	size_t waiting_bytes_max; /* its owner may raise it */
	struct carried_counts carried;
	struct stack stack;
};

void recorder_init(struct recorder *recorder, struct catalog *catalog, struct machine *machine,
		   struct live_memory *memory, struct history *history);
void recorder_done(struct recorder *recorder);

struct record_sink recorder_sink(struct recorder *recorder);

/* For a drain that feeds the sink. It finds the samples that the recorder would drop without a trace. */
struct idle_judge recorder_idle_judge(struct recorder *recorder);

/* Records the waiting samples that are ready now, and those taken before `give_up_ns` whether they are or not. */
void recorder_retry(struct recorder *recorder, uint64_t give_up_ns);

/* The time of the oldest waiting sample, or FOREVER_NS. */
uint64_t recorder_oldest_waiting_ns(const struct recorder *recorder);

/* Of code and of cgroups. */
size_t recorder_names_pending(const struct recorder *recorder);
