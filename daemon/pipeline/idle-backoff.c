#include "daemon/pipeline/idle-backoff.h"

#include <sys/epoll.h>

static int add_bell(const struct idle_backoff *idle_backoff, int fd)
{
	return epoll_ctl(idle_backoff->bells_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) < 0
		       ? negative_errno()
		       : 0;
}

int idle_backoff_init(struct idle_backoff *idle_backoff, struct event_base *base, const struct counters *counters,
		      struct watch_vec *watches, event_callback_fn on_bell, void *userdata)
{
	_cleanup_close_ int fd = epoll_create1(EPOLL_CLOEXEC);
	int r = 0;

	if (fd < 0)
		return negative_errno();
	idle_backoff->bell = event_new(base, fd, EV_READ, on_bell, userdata);
	if (!idle_backoff->bell)
		return -ENOMEM;
	idle_backoff->bells_fd = TAKE_FD(fd);
	VEC_FOREACH(cpu, &counters->cpus) {
		r = r ?: add_bell(idle_backoff, cpu->doorbell_fd) ?: watches_add(watches, base, cpu->sideband_fd, on_bell, userdata);
		if (r == 0 && cpu->counters.n > 0)
			r = counters->has_roomy_rings
				    ? add_bell(idle_backoff, cpu->counters.items[0].fd)
				    : watches_add(watches, base, cpu->counters.items[0].fd, on_bell, userdata);
	}
	return r;
}

void idle_backoff_done(struct idle_backoff *idle_backoff)
{
	if (!idle_backoff->bell)
		return;
	event_free(TAKE_PTR(idle_backoff->bell));
	closep(&idle_backoff->bells_fd);
}

bool idle_backoff_is_on(const struct idle_backoff *idle_backoff)
{
	return event_pending(idle_backoff->bell, EV_READ, NULL);
}

/* A poll takes a ring's signal away, and so does event_add(). The rings themselves are therefore looked at last. */
bool idle_backoff_begin(struct idle_backoff *idle_backoff, struct counters *counters)
{
	struct epoll_event stale[64];
	bool is_quiet;

	if (idle_backoff_is_on(idle_backoff))
		return true;
	VEC_FOREACH(cpu, &counters->cpus)
		ring_discard(&cpu->doorbell);
	while (epoll_wait(idle_backoff->bells_fd, stale, ARRAY_SIZE(stale), 0) == ARRAY_SIZE(stale))
		continue;
	is_quiet = event_add(idle_backoff->bell, NULL) == 0;
	VEC_FOREACH(cpu, &counters->cpus)
		is_quiet &= ring_is_empty(&cpu->sideband);
	if (!is_quiet)
		idle_backoff_end(idle_backoff);
	return is_quiet;
}

void idle_backoff_end(struct idle_backoff *idle_backoff)
{
	event_del(idle_backoff->bell);
}
