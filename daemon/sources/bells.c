#include "daemon/sources/bells.h"

#include <sys/epoll.h>

/* A doorbell costs each exec a little even when it is not heard, so after so many beats it is switched off. */
#define UNHEARD_CHOICES_MAX 16

static int bell_init(struct bell *bell, struct event_base *base, event_callback_fn on_signal, void *userdata)
{
	_cleanup_close_ int fd = epoll_create1(EPOLL_CLOEXEC);

	if (fd < 0)
		return negative_errno();
	bell->event = event_new(base, fd, EV_READ, on_signal, userdata);
	if (!bell->event)
		return -ENOMEM;
	bell->fd = TAKE_FD(fd);
	return 0;
}

static void bell_done(struct bell *bell)
{
	if (!bell->event)
		return;
	event_free(TAKE_PTR(bell->event));
	closep(&bell->fd);
}

static int bell_add_ring(const struct bell *bell, int fd)
{
	if (epoll_ctl(bell->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }) < 0)
		return negative_errno();
	return 0;
}

static bool bell_is_heard(const struct bell *bell)
{
	return event_pending(bell->event, EV_READ, NULL);
}

static bool bell_listen(struct bell *bell)
{
	struct epoll_event stale[64];

	while (epoll_wait(bell->fd, stale, ARRAY_SIZE(stale), 0) == ARRAY_SIZE(stale))
		continue;
	return event_add(bell->event, NULL) == 0;
}

int bells_init(struct bells *bells, struct event_base *base, const struct counters *counters,
	       struct bell_listener listener)
{
	int r;

	*bells = (struct bells){};
	r = bell_init(&bells->doorbells, base, listener.on_bell, listener.userdata);
	if (r < 0)
		return r;
	r = bell_init(&bells->watermarks, base, listener.on_bell, listener.userdata);
	if (r < 0)
		return r;

	VEC_FOREACH(cpu, &counters->cpus) {
		r = bell_add_ring(&bells->doorbells, cpu->doorbell_fd);
		if (r < 0)
			return r;
		r = watches_add(&bells->watches, base, cpu->sideband_fd, listener.on_watch, listener.userdata);
		if (r < 0)
			return r;
		if (cpu->counters.n == 0)
			continue;
		if (counters->has_roomy_rings)
			r = bell_add_ring(&bells->watermarks, cpu->counters.items[0].fd);
		else
			r = watches_add(&bells->watches, base, cpu->counters.items[0].fd, listener.on_watch,
					listener.userdata);
		if (r < 0)
			return r;
	}
	return 0;
}

void bells_done(struct bells *bells)
{
	watches_done(&bells->watches);
	bell_done(&bells->doorbells);
	bell_done(&bells->watermarks);
}

/* A poll takes a ring's signal away, and so does event_add(). The rings themselves are therefore looked at last. */
static bool listen_to_doorbells(struct bells *bells, struct counters *counters)
{
	VEC_FOREACH(cpu, &counters->cpus)
		ring_discard(&cpu->doorbell);
	if (!bell_listen(&bells->doorbells))
		return false;
	VEC_FOREACH(cpu, &counters->cpus)
		if (!ring_is_empty(&cpu->sideband))
			return false;
	return true;
}

bool bells_choose(struct bells *bells, struct counters *counters, struct bell_choice choice)
{
	if (choice.doorbells) {
		if (bells->n_choices_without_doorbells == UNHEARD_CHOICES_MAX &&
		    counters_switch_doorbells(counters, true) < 0)
			return false;
		bells->n_choices_without_doorbells = 0;
	} else if (bells->n_choices_without_doorbells < UNHEARD_CHOICES_MAX) {
		event_del(bells->doorbells.event);
		if (++bells->n_choices_without_doorbells == UNHEARD_CHOICES_MAX)
			(void)counters_switch_doorbells(counters, false);
	}
	if (!choice.watermarks)
		event_del(bells->watermarks.event);
	if (choice.watermarks && !bell_is_heard(&bells->watermarks) && !bell_listen(&bells->watermarks))
		return false;
	return !choice.doorbells || bell_is_heard(&bells->doorbells) || listen_to_doorbells(bells, counters);
}
