/* process-read: copies what /proc and a process's memory hold. It blocks. The loop makes sense of the bytes. */
#pragma once

#include "daemon/roles/protocol.h"

/* Appends an answer to MESSAGE_READ_PROCESS. A process that cannot be read has an error in its header. */
int snapshot_read(uint32_t pid, enum snapshot_depth depth, struct byte_vec *out);

/* Of the machine if `cgroup` is NULL, or else of that directory and those below it. */
int snapshot_list_pids(const char *cgroup, struct u32_vec *out);

/* Appends up to the first page that cannot be read. */
int read_task_memory(uint32_t tid, uint64_t address, size_t size, struct byte_vec *out);
