#include "daemon/roles/watches.h"

int watches_add(struct watch_vec *watches, struct event_base *base, int fd, event_callback_fn on_readable,
		void *userdata)
{
	struct event *watch;

	if (watch_vec_reserve(watches, 1) < 0 ||
	    !(watch = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, userdata)))
		return -ENOMEM;
	watch_vec_push(watches, watch);
	return event_add(watch, NULL) < 0 ? -ENOMEM : 0;
}

int watches_add_rings(struct watch_vec *watches, struct event_base *base, const struct counters *counters,
		      event_callback_fn on_watermark, void *userdata)
{
	int r = 0;

	VEC_FOREACH(cpu, &counters->cpus)
		if (cpu->counters.n > 0)
			r = r ?: watches_add(watches, base, cpu->counters.items[0].fd, on_watermark, userdata);
	return r;
}

void watches_done(struct watch_vec *watches)
{
	VEC_FOREACH(watch, watches)
		event_free(*watch);
	watch_vec_done(watches);
}
