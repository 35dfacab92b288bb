/* watches: descriptors whose becoming readable the loop waits for. An empty vector watches nothing. */
#pragma once

#include <event2/event.h>

#include "common/vec.h"

DEFINE_VEC(watch_vec, struct event *);

int watches_add(struct watch_vec *watches, struct event_base *base, int fd, event_callback_fn on_readable,
		void *userdata);
void watches_done(struct watch_vec *watches);
