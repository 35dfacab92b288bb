/* watches: descriptors whose becoming readable the loop waits for. */
#pragma once

#include <event2/event.h>

#include "daemon/capture/perf/counters.h"

DEFINE_VEC(watch_vec, struct event *);

int watches_add(struct watch_vec *watches, struct event_base *base, int fd, event_callback_fn on_readable,
		void *userdata);

/* For each sample ring's watermark. */
int watches_add_rings(struct watch_vec *watches, struct event_base *base, const struct counters *counters,
		      event_callback_fn on_watermark, void *userdata);

void watches_done(struct watch_vec *watches);
