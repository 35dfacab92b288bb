#include "daemon/sources/idle-backoff.h"

#include <sys/epoll.h>

static int add_bell(const struct idle_backoff *backoff, int fd)
{
	if (epoll_ctl(backoff->bells_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) < 0)
		return negative_errno();
	return 0;
}

int idle_backoff_init(struct idle_backoff *backoff, struct event_base *base, const struct counters *counters,
		      event_callback_fn on_signal, void *userdata)
{
	_cleanup_close_ int fd = epoll_create1(EPOLL_CLOEXEC);

	*backoff = (struct idle_backoff){};
	if (fd < 0)
		return negative_errno();
	backoff->bell = event_new(base, fd, EV_READ, on_signal, userdata);
	if (!backoff->bell)
		return -ENOMEM;
	backoff->bells_fd = TAKE_FD(fd);

	VEC_FOREACH(cpu, &counters->cpus) {
		int r = add_bell(backoff, cpu->doorbell_fd);

		if (r < 0)
			return r;
		r = watches_add(&backoff->watches, base, cpu->sideband_fd, on_signal, userdata);
		if (r < 0)
			return r;
		if (cpu->counters.n == 0)
			continue;
		if (counters->has_roomy_rings)
			r = add_bell(backoff, cpu->counters.items[0].fd);
		else
			r = watches_add(&backoff->watches, base, cpu->counters.items[0].fd, on_signal, userdata);
		if (r < 0)
			return r;
	}
	return 0;
}

void idle_backoff_done(struct idle_backoff *backoff)
{
	if (!backoff->bell)
		return;
	watches_done(&backoff->watches);
	event_free(TAKE_PTR(backoff->bell));
	closep(&backoff->bells_fd);
}

/* A poll takes a ring's signal away, and so does event_add(). The rings themselves are therefore looked at last. */
bool idle_backoff_begin(struct idle_backoff *backoff, struct counters *counters)
{
	struct epoll_event stale[64];

	if (event_pending(backoff->bell, EV_READ, NULL))
		return true;
	VEC_FOREACH(cpu, &counters->cpus)
		ring_discard(&cpu->doorbell);
	while (epoll_wait(backoff->bells_fd, stale, ARRAY_SIZE(stale), 0) == ARRAY_SIZE(stale))
		continue;
	if (event_add(backoff->bell, NULL) < 0)
		return false;
	VEC_FOREACH(cpu, &counters->cpus)
		if (!ring_is_empty(&cpu->sideband))
			return false;
	return true;
}

void idle_backoff_end(struct idle_backoff *backoff)
{
	event_del(backoff->bell);
}
