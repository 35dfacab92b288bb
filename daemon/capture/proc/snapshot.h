/* snapshot: a process as /proc shows it.
 * The opener only copies the files' bytes (snapshot-read.c), since it holds the capabilities; the loop makes sense of
 * them (snapshot.c). */
#pragma once

#include "common/vec.h"
#include "daemon/capture/record.h"

#define TASK_NAME_SIZE 16
#define COMMAND_LINE_MAX 4096

enum snapshot_depth {
	SNAPSHOT_IDENTITY,     /* parent, user, executable and command line */
	SNAPSHOT_FULL,         /* also maps and threads */
	SNAPSHOT_COMMAND_LINE, /* nothing else */
};

/* The bytes begin with this. Each file follows as a 32-bit length and its contents. */
struct snapshot_header {
	uint32_t pid;
	uint32_t depth;
	int32_t error;          /* -ESRCH if the process has gone */
	uint32_t files_uid;     /* the owner of its files in /proc, which is root unless it is dumpable */
	uint32_t has_own_users; /* it is in a user namespace other than ours */
	uint32_t users_owner;   /* who made the outermost one around it; UINT32_MAX if that is not known */
	uint64_t read_begin_ns, read_end_ns;
	uint64_t suspended_ns; /* CLOCK_BOOTTIME less CLOCK_MONOTONIC, modulo 2^64 */
};

struct snapshot_thread {
	uint32_t tid;
	char name[TASK_NAME_SIZE];
};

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
	struct cursor threads;
};

/* These three block. */
int snapshot_read(uint32_t pid, enum snapshot_depth depth, struct byte_vec *out);

/* Of the machine, or of a cgroup's directory and those below it. */
int snapshot_list_pids(const char *cgroup, struct u32_vec *out);

/* Appends up to the first page that cannot be read. */
int read_task_memory(uint32_t tid, uint64_t address, size_t size, struct byte_vec *out);

/* Works in place, and the result points into `bytes`. */
int snapshot_parse(char *bytes, size_t size, struct snapshot *ret);

/* Executable mappings only. Both consume the snapshot. */
bool snapshot_next_map(struct snapshot *snapshot, struct map_record *ret);
bool snapshot_next_thread(struct snapshot *snapshot, struct snapshot_thread *ret);

/* A line of /proc/PID/maps: 1 if it is executable, 0 if not. */
int maps_parse_line(char *line, struct map_record *ret);
