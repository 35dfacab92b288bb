/* roles: the other things that this executable can be, and what the loop says to them.
 *
 *   loop --requests--> opener --job and file--> symbol worker
 *     ^------answers-----'                           |
 *     '---------------------answers------------------'
 */
#pragma once

#include <linux/perf_event.h>

#include "daemon/roles/child.h"
#include "daemon/roles/protocol.h"

#define OPENER_ROLE "profd-opener"
#define WORKER_ROLE "profd-symbols"
#define DOWNLOAD_ROLE "profd-download"

#define FETCH_CACHE_VARIABLE "DEBUGINFOD_CACHE_PATH"

/* The opener's descriptors: its socket to the loop, the one to the counter port, the loop's inotify instance, then one
 * for each kind of job. */
#define OPENER_LOOP_FD HELPER_FIRST_FD
#define OPENER_COUNTERS_FD (HELPER_FIRST_FD + 1)
#define OPENER_NOTICES_FD (HELPER_FIRST_FD + 2)
#define OPENER_JOBS_FD(kind) (HELPER_FIRST_FD + 3 + (kind))

#define WORKER_LOOP_FD HELPER_FIRST_FD
#define WORKER_JOBS_FD (HELPER_FIRST_FD + 1)

/* An answer has the type of its request. */
enum message_type {
	MESSAGE_LIST_PIDS,      /* a cgroup's path or "" -> 32-bit pids */
	MESSAGE_READ_PROCESS,   /* process_request -> a snapshot */
	MESSAGE_LOOK_UP_CGROUP, /* a 64-bit id -> the id, and its path or "" */
	MESSAGE_OPEN_FILE,      /* open_request, a path -> open_reply */
	MESSAGE_RELEASE_FILE,   /* release_request */
	MESSAGE_JOB,            /* job, addresses -> from the worker: job_reply and the rest */
	MESSAGE_READ_JIT,       /* jit_request, a path or "" -> jit_reply, bytes */
	MESSAGE_RELEASE_JIT,    /* a 64-bit serial */
	MESSAGE_READ_MEMORY,    /* memory_request -> memory_reply, bytes */
	MESSAGE_LIST_BPF,       /* -> as bpf-list.h describes */
	MESSAGE_OPEN_RING,      /* ring_request, a cgroup's path or "" -> ring_reply, a descriptor */
	MESSAGE_PING,           /* -> a 32-bit error if the opener has no descriptor to spare */
	MESSAGE_DEBUG_FILE,     /* from the opener to a worker: a descriptor that may have symbols for the next job */

	/* Only from the counter port. An answer begins with a 32-bit error. */
	MESSAGE_OPEN_COUNTER, /* counter_request, a cgroup's path or "", the leader's descriptor -> a descriptor */
	MESSAGE_LOOK_UP_TRACEPOINT, /* its system, its name -> tracepoint_reply */
};

struct tracepoint_reply {
	int32_t error;
	uint32_t id;
};

struct counter_request {
	struct perf_event_attr attr;
	int64_t cpu;
};

struct process_request {
	uint32_t pid, depth;
};

int opener_main(void);
int worker_main(void);
int download_main(void);

/* daemon/store/loop/archive.h has what the loop says to these. */
int writer_main(void);
int renamer_main(void);
