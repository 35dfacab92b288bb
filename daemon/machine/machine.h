/* machine: who ran what, and when.
 * Side-band records must arrive in time order. Samples may come in any order after the records up to their time, and
 * are resolved against their own moment. A process that the records do not explain is read from /proc through a host.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/catalog/jit.h"
#include "daemon/machine/command-line.h"
#include "daemon/machine/identity/cgroups.h"
#include "daemon/machine/identity/identity.h"
#include "daemon/machine/map-backlog.h"
#include "daemon/machine/maps.h"
#include "daemon/machine/threads.h"

enum knowledge {
	KNOWN_IN_FULL,
	KNOWN_IN_PART,  /* only from the records since begin_ns */
	KNOWN_SOON,     /* the same, and /proc is being read */
	KNOWN_NO_BETTER /* the same, and it is too late for /proc */
};

/* One pid running one program. An exec, or a gap in the records, ends it and begins a successor. */
struct process {
	uint32_t pid;
	uint64_t begin_ns, end_ns;
	uint64_t loaded_ns; /* when the kernel had finished the exec that began it, or 0 */
	uint64_t exec_ns;   /* of the last exec that was seen, even before a gap, or 0 */
	bool began_with_exec, has_successor;
	enum knowledge knowledge;
	struct identity *identity;
	struct maps *maps;
	struct map_backlog backlog; /* empty once it is wanted */
	struct threads threads;
	struct owner_vec owners;
	struct jit *jit;                        /* NULL until generated code is sampled */
	struct address_range generated;         /* spans all its maps that can have generated code */
	struct address_range generated_earlier; /* the same, of the programs before its exec */
	uint64_t checked_ns, dumpable_ns;       /* when it was last checked for being dumpable, and last found so */

	struct process *earlier; /* of the same pid */
	bool is_wanted;          /* its files are opened as soon as they are mapped */
	bool is_missing;         /* the last sweep did not find it */
	bool is_out_of_date;     /* it ran code that no map covers, after an mremap() or a time outside the cgroup */
	unsigned n_descriptions, n_opened_ahead;
	size_t n_maps_read; /* from /proc */
	bool is_described, is_fresh, is_untidy;
	TAILQ_ENTRY(process) in_fresh, in_untidy, in_ended;
};

struct machine_host {
	/* The answer comes through machine_apply_snapshot(). Samples are waiting for an urgent one. */
	int (*read_process)(void *userdata, uint32_t pid, enum snapshot_depth depth, bool urgent);
	bool (*process_exists)(void *userdata, uint32_t pid);
	int (*look_up_cgroup)(void *userdata, uint64_t id);
	void *userdata;
	bool hears_of_owners; /* there will be a RECORD_OWNER for every change */

	/* Who owns the thread's files in /proc at this moment, which `ret_now_ns` tells. That is root unless it is
	 * dumpable, and UID_UNKNOWN if it has gone. It must not block. */
	uint32_t (*owner_of_files)(void *userdata, uint32_t tid, uint64_t *ret_now_ns);
};

struct machine;

/* `host` is NULL for a recording. Every record from `begin_ns` on will be given. */
int machine_new(struct catalog *catalog, const struct machine_host *host, uint64_t begin_ns, struct machine **ret);
void machine_free(struct machine *machine);

struct cgroups *machine_cgroups(struct machine *machine);

/* They are masked to begin with. A change holds for the processes that are known already, too. */
void machine_set_command_lines(struct machine *machine, enum command_lines policy);
enum command_lines machine_command_lines(const struct machine *machine);

/* Any record but a sample or a count of missing samples. */
void machine_apply(struct machine *machine, const struct record *record);

/* For a process that was there before the records began. */
void machine_discover(struct machine *machine, uint32_t pid);

/* Only once the records up to the end of its reading have been applied. */
void machine_apply_snapshot(struct machine *machine, struct snapshot *snapshot);

/* Every record up to this time has been applied. Asks for what is needed of the new processes that are still running.
 */
void machine_settle(struct machine *machine, uint64_t time_ns);

/* No sample before `horizon_ns` will be resolved any more. */
void machine_expire(struct machine *machine, uint64_t horizon_ns);

/* The part of that which frees processes. In a storm, a second of them is several megabytes. */
void machine_forget_ended(struct machine *machine, uint64_t horizon_ns);
bool machine_is_in_storm(const struct machine *machine);

/* Ends processes whose exit was not reported, as happens when one leaves the sampled cgroup, and reads /proc again for
 * those that the model is wrong or ignorant about. */
void machine_sweep(struct machine *machine, uint64_t now_ns);

/* Some RECORD_OWNER have been lost. */
void machine_forget_owners(struct machine *machine, uint64_t time_ns);

/* The process that a sample belongs to, valid until ended ones are next freed. NULL where records are missing. */
struct process *machine_resolve(struct machine *machine, const struct record *sample);

/* Whether the process may have forbidden debuggers by the time of a sample that has been resolved. */
bool process_may_be_undumpable(const struct process *process, uint64_t time_ns);

/* Has the mapping's file opened, if it is not, through this process. */
void process_open_mapping(const struct process *process, struct mapping *mapping);

/* NULL without memory. */
struct jit *process_jit(struct process *process, struct catalog *catalog);

/* Asks for what a sample in generated code needs: the names as of its time, and which runtime made the code. True if
 * the sample should wait for the answers. */
bool process_prepare_jit(const struct process *process, uint64_t time_ns);

/* Appends the processes that have had the pid at any time in the period. */
int machine_list_holders(const struct machine *machine, uint32_t pid, uint64_t since_ns, uint64_t until_ns,
			 struct ancestor_vec *out);

enum pid_state {
	PID_UNKNOWN,
	PID_RUNNING,
	PID_THREAD,
	PID_EXITED
};

struct pid_report {
	enum pid_state state;
	char name[TASK_NAME_SIZE];
	struct debugger debugger;
	uint32_t process_pid; /* for PID_THREAD */
	uint64_t exit_ns;     /* for PID_EXITED */
};

struct pid_report machine_report_pid(const struct machine *machine, uint32_t pid);

struct machine_counts {
	size_t running, tracked; /* tracked includes those that have ended but are not yet freed */
	uint64_t gaps;
};

struct machine_counts machine_counts(const struct machine *machine);
