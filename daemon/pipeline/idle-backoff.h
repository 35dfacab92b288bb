/* doze: lets the loop sleep through a quiet machine's beats.
 * While the loop is awake, it does not hear the doorbells, nor the watermarks of rings that hold several beats. */
#pragma once

#include "daemon/roles/watches.h"

struct idle_backoff {
	int bells_fd; /* an epoll instance, so that they are heard or not at one stroke */
	struct event *bell;
};

/* `watches` gets the rings that must always be heard. */
int idle_backoff_init(struct idle_backoff *idle_backoff, struct event_base *base, const struct counters *counters,
		      struct watch_vec *watches, event_callback_fn on_bell, void *userdata);

/* A zeroed one needs nothing. */
void idle_backoff_done(struct idle_backoff *idle_backoff);

/* The first side-band record, or a ring's watermark, will call `on_bell`. False if a record has come already. */
bool idle_backoff_begin(struct idle_backoff *idle_backoff, struct counters *counters);
void idle_backoff_end(struct idle_backoff *idle_backoff);
bool idle_backoff_is_on(const struct idle_backoff *idle_backoff);
