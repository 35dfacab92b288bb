#include "tests/unit/support/fake-loop.h"

#include "tests/unit/support/test.h"

static struct fake_loop *loop_of(const struct timer *timer)
{
	return (struct fake_loop *)timer->loop;
}

static struct fake_timer *entry_of(const struct timer *timer)
{
	VEC_FOREACH(entry, &loop_of(timer)->timers)
		if (entry->timer == timer)
			return entry;
	abort();
}

static int attach(struct timer *timer)
{
	timer->handle = timer;
	return fake_timer_vec_push(&loop_of(timer)->timers, (struct fake_timer){ timer, FOREVER_NS });
}

static void detach(struct timer *timer)
{
	struct fake_timer_vec *timers = &loop_of(timer)->timers;

	fake_timer_vec_splice(timers, (size_t)(entry_of(timer) - timers->items), 1, NULL, 0);
}

static void start(struct timer *timer, uint64_t delay_ns)
{
	entry_of(timer)->due_ns = loop_of(timer)->clock.monotonic_ns + delay_ns;
}

static void trigger(struct timer *timer)
{
	entry_of(timer)->due_ns = 0;
}

static void stop(struct timer *timer)
{
	entry_of(timer)->due_ns = FOREVER_NS;
}

void fake_loop_init(struct fake_loop *fake, uint64_t now_ns, uint64_t now_wall_ns)
{
	static const struct timer_ops timers = { attach, detach, start, trigger, stop };

	*fake = (struct fake_loop){ .loop = { .clock = &fake->clock.clock, .timers = &timers } };
	fake_clock_init(&fake->clock, now_ns, now_wall_ns);
}

void fake_loop_done(struct fake_loop *fake)
{
	assert_int_equal(fake->timers.n, 0);
	fake_timer_vec_done(&fake->timers);
}

bool fake_loop_fire(struct fake_loop *fake, uint64_t until_ns)
{
	struct fake_timer *first = NULL;

	VEC_FOREACH(entry, &fake->timers)
		if (entry->due_ns <= until_ns && (!first || entry->due_ns < first->due_ns))
			first = entry;
	if (!first)
		return false;
	fake_clock_advance(&fake->clock, ns_minus(first->due_ns, fake->clock.monotonic_ns));
	first->due_ns = FOREVER_NS;
	first->timer->fire(first->timer->userdata);
	return true;
}
