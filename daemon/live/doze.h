/* doze: lets the loop sleep through a quiet machine's beats.
 * While the loop is awake, it does not hear the doorbells, nor the watermarks of rings that hold several beats. */
#pragma once

#include "daemon/serve/watches.h"

struct doze {
	int bells_fd; /* an epoll instance, so that they are heard or not at one stroke */
	struct event *bell;
};

/* `watches` gets the rings that must always be heard. */
int doze_init(struct doze *doze, struct event_base *base, const struct counters *counters, struct watch_vec *watches,
	      event_callback_fn on_bell, void *userdata);

/* A zeroed one needs nothing. */
void doze_done(struct doze *doze);

/* The first side-band record, or a ring's watermark, will call `on_bell`. False if a record has come already. */
bool doze_begin(struct doze *doze, struct counters *counters);
void doze_end(struct doze *doze);
bool doze_is_on(const struct doze *doze);
