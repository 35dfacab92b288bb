/* host: the machine that the daemon runs on, as far as the loop's process asks it directly and not through a helper.
 * The daemon has the real one (system-host.h), and a simulation makes one up. Each call gets `userdata`. */
#pragma once

#include "daemon/capture/perf/perf-host.h"

struct host {
	const char *sysfs; /* "/sys" */

	/* These may wait for the opener, so they are for the start and for run_in_thread(). Only perf.open() does. */
	struct perf_host perf;
	int (*look_up_tracepoint)(void *userdata, const char *system, const char *name, uint64_t *ret_id);
	size_t (*lockable_bytes)(void *userdata); /* for all rings together; SIZE_MAX without a limit */

	/* Nothing joins the thread, so `run` must tell its caller when it is through. */
	int (*run_in_thread)(void *userdata, void (*run)(void *argument), void *argument);

	/* As in notices.h. The second takes a capability. */
	int (*open_device_notices)(void *userdata);
	int (*open_owner_notices)(void *userdata);

	/* Neither blocks. The second gives root for a thread that is not dumpable, and UID_UNKNOWN if it has gone. */
	bool (*process_exists)(void *userdata, uint32_t pid);
	uint32_t (*owner_of_files)(void *userdata, uint32_t tid);

	void *userdata;
};
