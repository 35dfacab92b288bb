/* task-dictionary: the threads that stored blocks refer to, with their processes, owners and ancestors.
 * It is written a piece at a time as new ones turn up, and read as a whole. docs/store.md describes the format. */
#pragma once

#include "daemon/history/segment.h"
#include "daemon/store/columns.h"

/* A process has these written as differences from those of the process before it. */
struct process_numbers {
	uint64_t pid, serial, started_ms;
};

/* A zeroed writer is empty. After a failed allocation, which its columns remember, it is of no further use. */
struct task_writer {
	struct columns columns;
	struct digest_hash task_ids, process_ids, lineage_ids, program_ids;
	uint32_t n_tasks, n_processes, n_lineages;
	struct process_numbers last;
};

struct written_task {
	uint32_t task;    /* from 1 */
	uint32_t program; /* the same for tasks of one process name, executable, owner and cgroup */
};

void task_writer_done(struct task_writer *writer);

/* Writes the task unless it has been written before. The result is zeroed without memory. `suspended_ns` is how long
 * the machine has slept since it booted. */
struct written_task task_writer_add(struct task_writer *writer, const struct task *task, uint64_t suspended_ns);

/* Fills the tasks of a segment that has none. Their processes' seen_ns is on CLOCK_BOOTTIME. -EBADMSG if the
 * columns are damaged. */
int task_dictionary_read(const struct columns *columns, struct segment *segment);
