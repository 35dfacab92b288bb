/* fake-loop: an event loop whose time moves only when the test moves it, and then jumps from one timer to the next. */
#pragma once

#include "common/vec.h"
#include "daemon/loop/loop.h"
#include "tests/unit/support/fake-clock.h"

struct fake_timer {
	struct timer *timer;
	uint64_t due_ns; /* FOREVER_NS while it is stopped */
};

DEFINE_VEC(fake_timer_vec, struct fake_timer);

/* Hand `&fake.loop` to the code under test. It has an event base only if the test sets one. */
struct fake_loop {
	struct loop loop;
	struct fake_clock clock;
	struct fake_timer_vec timers;
};

/* It must not move afterwards. */
void fake_loop_init(struct fake_loop *fake, uint64_t now_ns, uint64_t now_wall_ns);

/* Every timer must be done with. */
void fake_loop_done(struct fake_loop *fake);

/* Fires the first timer that is due by `until_ns`, after moving the time to it. False if there is none. */
bool fake_loop_fire(struct fake_loop *fake, uint64_t until_ns);
