/* sampling: keeps a working sampler in force, and its rings connected to the loop.
 * A successor is started before its predecessor stops, and the two divide the records at one instant, so a change
 * neither loses a sample nor counts one twice. */
#pragma once

#include "daemon/capture/perf/drain.h"
#include "daemon/daemon.h"
#include "daemon/pipeline/idle-backoff.h"
#include "daemon/pipeline/renewal.h"

struct sampling_handlers {
	event_callback_fn on_bell;    /* for a watermark too */
	void (*pass)(void *userdata); /* calls drain_pass() at once */
	void (*changed)(void *userdata, bool is_reload, bool has_missed_records);
	void *userdata;
};

/* Zeroed apart from its first two members to begin with. */
struct sampling {
	struct daemon *daemon;
	struct sampling_handlers handlers;

	struct sampler *sampler;
	struct drain drain;
	struct watch_vec watches;
	struct idle_backoff idle_backoff;
	struct log_book said; /* by the last renewal, so that the next does not repeat it */

	struct renewal *renewal; /* NULL unless one is under way, or its sampler waits for its moment */
	struct event *handover;
	unsigned slowdown; /* that is wanted */
	bool wants_renewal, has_missed_records;
	bool renewal_was_wanted, renewal_mends_records; /* those two, as the one under way found them */
	bool cgroup_removed, is_stopped;
	uint64_t n_reloads_asked, n_reloads_begun;
	uint64_t retry_ns;
	unsigned n_failures;
};

/* Opens the first sampler, while there are capabilities. Logs its failures, and returns an exit status. */
int sampling_open(struct sampling *sampling);
int sampling_start(struct sampling *sampling, struct record_sink sink);
void sampling_stop(struct sampling *sampling);
void sampling_done(struct sampling *sampling);

/* Has the counters opened again. With `has_missed_records`, some have been dead, and the model is rebuilt. */
void sampling_renew(struct sampling *sampling, bool has_missed_records);

/* Returns the number under which daemon_reloaded() will report it. */
uint64_t sampling_reload(struct sampling *sampling);

/* About once a second. Looks for what nothing reports. */
void sampling_check(struct sampling *sampling);
