/* helpers: the loop's side of the opener and the symbol workers.
 * The opener starts first, while there are capabilities to pass on. A worker starts when a job needs it, and again
 * after it has died. */
#pragma once

#include "daemon/capture/proc/snapshot.h"
#include "daemon/catalog/catalog.h"
#include "daemon/pipeline/session.h"
#include "daemon/roles/roles.h"
#include "daemon/unwind/live-memory.h"

struct helpers;

struct helper_handlers {
	struct catalog *catalog;
	struct live_memory *memory;
	void (*progress)(void *userdata);                                /* one of those has had an answer */
	void (*process_answer)(void *userdata, struct message *message); /* any other answer */
	void (*opener_lost)(void *userdata);
	void (*opener_silent)(void *userdata, unsigned silent_s); /* each second, once that has been reported */
	void *userdata;
};

int helpers_new(struct event_base *base, struct helpers **ret);
void helpers_free(struct helpers *helpers);

/* For a counter port that is about to be used, so it counts as a request that the opener must answer. */
int helpers_counters_socket(struct helpers *helpers);

/* At the end. A thread that waits there fails at once, whatever state the opener is in. Accepts NULL. */
void helpers_shut_counters_socket(struct helpers *helpers);

/* `handlers` stays the caller's, and must be complete before the event loop runs. */
int helpers_connect(struct helpers *helpers, const struct helper_handlers *handlers);

struct catalog_host helpers_catalog_host(struct helpers *helpers);
int helpers_list_pids(struct helpers *helpers, const char *cgroup);
int helpers_look_up_cgroup(struct helpers *helpers, uint64_t id);
int helpers_read_process(struct helpers *helpers, uint32_t pid, enum snapshot_depth depth);
int helpers_open_ring(struct helpers *helpers, const struct ring_request *request, const char *cgroup);
int helpers_list_bpf(struct helpers *helpers);
int helpers_read_memory(void *helpers, const struct memory_request *request);

/* Of the loop and all its children, the dead included. `writer` is 0 if there is none. */
struct usage_totals {
	uint64_t cpu_ns, resident_bytes;
	uint64_t anonymous_bytes; /* the part that the kernel cannot take back */
};
struct usage_totals helpers_usage(const struct helpers *helpers, pid_t writer);

/* Only of the helpers that are running. */
uint64_t helpers_cpu_ns(const struct helpers *helpers, pid_t writer);

/* Their caches go with them. */
void helpers_stop_idle_workers(struct helpers *helpers);
