#include "daemon/live/doze.h"

#include <sys/epoll.h>

static int add_bell(const struct doze *doze, int fd)
{
	return epoll_ctl(doze->bells_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) < 0
		       ? negative_errno()
		       : 0;
}

int doze_init(struct doze *doze, struct event_base *base, const struct counters *counters, struct watch_vec *watches,
	      event_callback_fn on_bell, void *userdata)
{
	_cleanup_close_ int fd = epoll_create1(EPOLL_CLOEXEC);
	int r = 0;

	if (fd < 0)
		return negative_errno();
	doze->bell = event_new(base, fd, EV_READ, on_bell, userdata);
	if (!doze->bell)
		return -ENOMEM;
	doze->bells_fd = TAKE_FD(fd);
	VEC_FOREACH(cpu, &counters->cpus) {
		r = r ?: add_bell(doze, cpu->doorbell_fd) ?: watches_add(watches, base, cpu->sideband_fd, on_bell, userdata);
		if (r == 0 && cpu->counters.n > 0)
			r = counters->has_roomy_rings
				    ? add_bell(doze, cpu->counters.items[0].fd)
				    : watches_add(watches, base, cpu->counters.items[0].fd, on_bell, userdata);
	}
	return r;
}

void doze_done(struct doze *doze)
{
	if (!doze->bell)
		return;
	event_free(TAKE_PTR(doze->bell));
	closep(&doze->bells_fd);
}

bool doze_is_on(const struct doze *doze)
{
	return event_pending(doze->bell, EV_READ, NULL);
}

/* A poll takes a ring's signal away, and so does event_add(). The rings themselves are therefore looked at last. */
bool doze_begin(struct doze *doze, struct counters *counters)
{
	struct epoll_event stale[64];
	bool is_quiet;

	if (doze_is_on(doze))
		return true;
	VEC_FOREACH(cpu, &counters->cpus)
		ring_discard(&cpu->doorbell);
	while (epoll_wait(doze->bells_fd, stale, ARRAY_SIZE(stale), 0) == ARRAY_SIZE(stale))
		continue;
	is_quiet = event_add(doze->bell, NULL) == 0;
	VEC_FOREACH(cpu, &counters->cpus)
		is_quiet &= ring_is_empty(&cpu->sideband);
	if (!is_quiet)
		doze_end(doze);
	return is_quiet;
}

void doze_end(struct doze *doze)
{
	event_del(doze->bell);
}
