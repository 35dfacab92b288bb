/* counter-port: asks the opener for counters, and waits for each answer. It has a socket of its own, so that a thread
 * can use it while the loop runs. */
#pragma once

#include "daemon/capture/perf/counters.h"

/* For one set of counters, which must not outlive it. */
struct counter_port {
	int socket;
	char *cgroup; /* NULL for the whole machine */
	size_t mapped_bytes, mapped_bytes_max;
};

int counter_port_init(struct counter_port *port, int socket, const char *cgroup);
void counter_port_done(struct counter_port *port);

struct perf_host counter_port_host(struct counter_port *port);

/* For an event_context. Only root may read tracefs. */
int counter_port_look_up_tracepoint(void *port, const char *system, const char *name, struct event_variant *variant);
