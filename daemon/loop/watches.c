#include "daemon/loop/watches.h"

int watches_add(struct watch_vec *watches, struct event_base *base, int fd, event_callback_fn on_readable,
		void *userdata)
{
	struct event *watch;

	if (watch_vec_reserve(watches, 1) < 0)
		return -ENOMEM;
	watch = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, userdata);
	if (!watch)
		return -ENOMEM;
	watch_vec_push(watches, watch);
	return event_add(watch, NULL) < 0 ? -ENOMEM : 0;
}

void watches_done(struct watch_vec *watches)
{
	VEC_FOREACH(watch, watches)
		event_free(*watch);
	watch_vec_done(watches);
}
