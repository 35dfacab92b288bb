/* system-host: the real machine, as the pipeline's host.
 * Counters are opened by the opener, on a socket of their own (the counter port), so that a thread can wait for each
 * while the loop runs. */
#pragma once

#include "daemon/pipeline/host.h"
#include "daemon/roles/helpers.h"

struct system_host {
	struct host host;
	struct helpers *helpers;
	int counters_fd; /* the helpers' */
	bool has_told_of_hidepid;
};

/* It must not move afterwards, and needs nothing at its end. */
void system_host_init(struct system_host *system, struct helpers *helpers);

/* As far as we may. Returns the limit on descriptors. */
size_t system_raise_limits(void);
