/* The model's parts: machine.c keeps the table of processes, machine-records.c applies records to it, and
 * machine-snapshots.c fills in from /proc what they did not say. machine-jit.c ties a process to its JIT's names. */
#pragma once

#include "common/clock.h"
#include "daemon/machine/machine.h"

struct time_range {
	uint64_t begin_ns, end_ns;
};

struct obituary {
	uint32_t pid;
	struct debugger debugger;
	char name[TASK_NAME_SIZE];
	uint64_t serial, seen_ns, exit_ns;
};

TAILQ_HEAD(process_list, process);
DEFINE_HASH(process_hash, uint32_t, struct process *);
DEFINE_VEC(time_range_vec, struct time_range);
DEFINE_VEC(obituary_vec, struct obituary);

struct machine {
	struct catalog *catalog;
	struct machine_host host; /* zeroed for a recording */
	uint64_t last_serial;
	enum command_lines command_lines;

	struct process_hash latest; /* by pid */
	struct process_list fresh;  /* changed since the last machine_settle() */
	struct process_list untidy; /* with maps, names or threads that have ended */
	struct process_list ended;
	struct backlog_slab *slab;
	struct cgroups cgroups;
	struct machine_counts counts;
	bool ancestors_changed;

	uint64_t complete_since_ns; /* no record is missing from here on */
	struct time_range_vec gaps;
	uint64_t restart_ns; /* the end of a gap that the records have not reached yet, or 0 */

	struct obituary_vec obituaries; /* a ring */
	size_t n_deaths;
};

static inline bool process_is_running(const struct process *process)
{
	return process && process->end_ns == FOREVER_NS;
}

struct process *machine_latest(const struct machine *machine, uint32_t pid);
struct process *machine_process_at(const struct machine *machine, uint32_t pid, uint64_t time_ns);

/* Both end the pid's running process, and return NULL without memory. */
struct process *machine_begin_process(struct machine *machine, uint32_t pid, uint64_t time_ns);
struct process *machine_begin_successor(struct machine *machine, struct process *process, uint64_t time_ns);

/* Begins a successor of which nothing is known until /proc has been read. */
void machine_restart_process(struct machine *machine, struct process *process, uint64_t time_ns);

/* The pid's running process, begun now if the records have not told of one. */
struct process *machine_ensure_running(struct machine *machine, uint32_t pid, uint64_t time_ns);

void machine_end_process(struct machine *machine, struct process *process, uint64_t time_ns);
void machine_end_if_threadless(struct machine *machine, struct process *process, uint64_t time_ns);
void machine_mark_fresh(struct machine *machine, struct process *process);
void machine_describe_again(struct machine *machine, struct process *process);
void machine_mark_untidy(struct machine *machine, struct process *process);

/* Restarts every process if the time is past a gap. */
void machine_advance(struct machine *machine, uint64_t time_ns);

/* Before anything uses its maps or its executable. */
void machine_apply_backlog(struct machine *machine, struct process *process);

/* Has /proc read for a process that is known in part. */
void machine_complete(struct machine *machine, struct process *process, bool urgent);

/* Has its files opened and its command line read, while it is still there. */
void machine_prepare(struct machine *machine, struct process *process);
void machine_link_ancestors(struct machine *machine);

/* These two keep track of where a process's programs have had generated code. */
void process_note_map(struct process *process, const struct map_record *map);
void process_note_exec(struct process *process, uint64_t time_ns);

void process_end_jit(const struct process *process);
