/* idle-backoff: lets the loop sleep through a quiet machine's beats, and still hear of a new process at once.
 * Each CPU has a doorbell, which is a small ring that signals every side-band record. While the loop is awake, it hears
 * neither the doorbells nor the watermarks of rings that hold several beats. */
#pragma once

#include "daemon/capture/perf/counters.h"
#include "daemon/loop/watches.h"

struct idle_backoff {
	int bells_fd; /* an epoll instance, so that they are heard or not at one stroke */
	struct event *bell;
	struct watch_vec watches; /* the rings that must always be heard */
};

/* `on_signal` is called for a bell or a watermark. Call idle_backoff_done() also after a failure. */
int idle_backoff_init(struct idle_backoff *backoff, struct event_base *base, const struct counters *counters,
		      event_callback_fn on_signal, void *userdata);

/* A zeroed one needs nothing. */
void idle_backoff_done(struct idle_backoff *backoff);

/* From now on the first bell is heard. False if a side-band record has come already. */
bool idle_backoff_begin(struct idle_backoff *backoff, struct counters *counters);
void idle_backoff_end(struct idle_backoff *backoff);
