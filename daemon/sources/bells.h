/* bells: let the loop leave out beats, and still hear of a new process or a full ring at once.
 * Each CPU has a doorbell, which is a small ring that signals every side-band record. At its quick beat, the loop hears
 * neither the doorbells nor the watermarks of rings that hold several beats. */
#pragma once

#include "daemon/capture/perf/counters.h"
#include "daemon/loop/watches.h"

/* An epoll instance, so that many rings are heard or not at one stroke. */
struct bell {
	int fd;
	struct event *event;
};

struct bells {
	struct bell doorbells, watermarks;
	struct watch_vec watches;             /* the rings that must always be heard */
	unsigned n_choices_without_doorbells; /* in a row */
};

struct bell_choice {
	bool doorbells, watermarks;
};

struct bell_listener {
	event_callback_fn on_bell;
	event_callback_fn on_watch; /* for a ring that is always heard */
	void *userdata;
};

/* Call bells_done() also after a failure. */
int bells_init(struct bells *bells, struct event_base *base, const struct counters *counters,
	       struct bell_listener listener);

/* A zeroed one needs nothing. */
void bells_done(struct bells *bells);

/* From now on the first signal of those is heard. False if a doorbell would have rung already. */
bool bells_choose(struct bells *bells, struct counters *counters, struct bell_choice choice);
