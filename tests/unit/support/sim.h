/* sim: a catalog and a machine model on made-up records, with no kernel, files or helpers. What they ask of their hosts
 * is noted, for the test to answer or not. */
#pragma once

#include "common/clock.h"
#include "daemon/machine/machine.h"

struct sim_open {
	struct open_request request;
	char path[64];
};

DEFINE_VEC(sim_open_vec, struct sim_open);

struct sim {
	struct catalog *catalog;
	struct machine *machine;
	uint64_t now_ns; /* each record moves it on by a microsecond */

	struct sim_open_vec opens;
	struct u32_vec full_reads; /* pids */
	struct job jobs[N_JOB_KINDS];
	struct u64_vec naming;
	size_t n_jobs;
	int64_t n_holds;
	bool nothing_exists;
};

struct sim *sim_new(size_t max_held_files);
void sim_free(struct sim *sim);
DEFINE_CLEANUP(struct sim *, sim_free);

/* Each returns the time of its record. */
uint64_t sim_fork(struct sim *sim, uint32_t parent_pid, uint32_t parent_tid, uint32_t pid, uint32_t tid);
uint64_t sim_exec(struct sim *sim, uint32_t pid, const char *name);
uint64_t sim_rename(struct sim *sim, uint32_t pid, uint32_t tid, const char *name);
uint64_t sim_exit(struct sim *sim, uint32_t pid, uint32_t tid);
uint64_t sim_mmap(struct sim *sim, uint32_t pid, uint64_t start, uint64_t end, const char *path);

/* Answers for /proc, read just now. `maps` is NULL for a process that has gone. */
void sim_snapshot(struct sim *sim, uint32_t pid, uint32_t parent_pid, uint64_t started_ns, const char *name,
		  const char *maps);

/* The process of a user-mode sample. */
struct process *sim_resolve(struct sim *sim, uint32_t pid, uint64_t time_ns);

/* "path+offset", or "" where nothing is known. Valid until the next call. */
const char *sim_code_at(struct sim *sim, uint32_t pid, uint64_t address, uint64_t time_ns);

/* Answers every open. A file's inode number is the length of its path. */
void sim_answer_opens(struct sim *sim, int error);

/* The file has one segment, with addresses equal to offsets, and no unwind tables. */
void sim_answer_load(struct sim *sim, uint64_t content);

/* Each address gets the name "fN", where N is the address in hex without its last two digits. */
void sim_answer_names(struct sim *sim);
