#include "daemon/loop/loop.h"

#include <errno.h>

static void on_event(evutil_socket_t unused, short what, void *userdata)
{
	struct timer *timer = userdata;

	timer->fire(timer->userdata);
}

static int attach(struct timer *timer)
{
	timer->handle = evtimer_new(timer->loop->base, on_event, timer);
	return timer->handle ? 0 : -ENOMEM;
}

static void detach(struct timer *timer)
{
	event_free(timer->handle);
}

static void start(struct timer *timer, uint64_t delay_ns)
{
	struct timeval delay = ns_to_timeval(delay_ns);

	event_add(timer->handle, &delay);
}

static void trigger(struct timer *timer)
{
	event_active(timer->handle, 0, 0);
}

static void stop(struct timer *timer)
{
	event_del(timer->handle);
}

struct loop loop_over(struct event_base *base)
{
	static const struct timer_ops libevent_timers = { attach, detach, start, trigger, stop };

	return (struct loop){ .base = base, .clock = &system_clock, .timers = &libevent_timers };
}

int timer_init(struct timer *timer, const struct loop *loop, void (*fire)(void *userdata), void *userdata)
{
	*timer = (struct timer){ .loop = loop, .fire = fire, .userdata = userdata };
	return loop->timers->attach(timer);
}

void timer_done(struct timer *timer)
{
	if (timer->handle)
		timer->loop->timers->detach(timer);
	timer->handle = NULL;
}
