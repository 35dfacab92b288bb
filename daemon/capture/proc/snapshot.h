/* snapshot: a process as /proc shows it.
 * The opener only copies the files' bytes since it holds the capabilities. This makes sense of them, in the loop. */
#pragma once

#include "daemon/roles/protocol.h"

struct snapshot {
	struct snapshot_header header;
	uint32_t parent_pid;
	uint32_t uid; /* effective; UINT32_MAX if it is not known */
	uint32_t gid;
	bool is_debuggable;  /* by one who has that user and group, and no capabilities */
	uint64_t started_ns; /* too early if the machine has slept since */
	bool leader_exited;
	const char *executable;  /* empty for kernel threads */
	struct cursor arguments; /* likewise; NULs separate them */
	char *maps;
	struct map_record last_map; /* of the line before those */
	bool is_last_executable;
	struct cursor threads;
};

/* Works in place, and the result points into `bytes`. */
int snapshot_parse(char *bytes, size_t size, struct snapshot *ret);

/* Executable mappings only. Both consume the snapshot. */
bool snapshot_next_map(struct snapshot *snapshot, struct map_record *ret);
bool snapshot_next_thread(struct snapshot *snapshot, struct snapshot_thread *ret);
