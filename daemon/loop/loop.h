/* loop: the event loop, as the code that runs in it sees it: its time, its timers and its descriptors.
 * That code reads no clock and makes no libevent timer by itself. A simulation can therefore give it a loop whose time
 * jumps from one timer to the next, and live through an hour at once. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "common/clock.h"

struct timer;

struct timer_ops {
	int (*attach)(struct timer *timer); /* sets its `handle` */
	void (*detach)(struct timer *timer);
	void (*start)(struct timer *timer, uint64_t delay_ns);
	void (*trigger)(struct timer *timer);
	void (*stop)(struct timer *timer);
};

struct loop {
	struct event_base *base;
	const struct clock *clock;
	const struct timer_ops *timers;
};

/* With the kernel's clocks and libevent's timers. It borrows the base. */
struct loop loop_over(struct event_base *base);

static inline uint64_t loop_now_ns(const struct loop *loop)
{
	return clock_monotonic_ns(loop->clock);
}

/* It fires once for each start, and must not move. */
struct timer {
	const struct loop *loop;
	void (*fire)(void *userdata);
	void *userdata;
	void *handle;
};

int timer_init(struct timer *timer, const struct loop *loop, void (*fire)(void *userdata), void *userdata);

/* A zeroed timer needs nothing. */
void timer_done(struct timer *timer);

/* It replaces an earlier start. Even after a delay of 0, the loop first looks at its descriptors. */
static inline void timer_start(struct timer *timer, uint64_t delay_ns)
{
	timer->loop->timers->start(timer, delay_ns);
}

/* Has it fire before the loop next waits, and only once however often it is triggered until then. */
static inline void timer_trigger(struct timer *timer)
{
	timer->loop->timers->trigger(timer);
}

static inline void timer_stop(struct timer *timer)
{
	timer->loop->timers->stop(timer);
}
