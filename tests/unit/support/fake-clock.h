/* fake-clock: a clock that moves only when the test moves it. Hand `&fake.clock` to the code under test.
 * The times are plain members, so a test sets the wall clock or spends CPU time by changing one. */
#pragma once

#include "common/clock.h"

struct fake_clock {
	struct clock clock;
	uint64_t monotonic_ns;
	uint64_t suspended_ns; /* the boot time less the monotonic time */
	uint64_t wall_ns;
	uint64_t thread_cpu_ns;
};

static inline const struct fake_clock *fake_clock_of(const struct clock *clock)
{
	return (const struct fake_clock *)clock;
}

static inline uint64_t fake_clock_monotonic_ns(const struct clock *clock)
{
	return fake_clock_of(clock)->monotonic_ns;
}

static inline uint64_t fake_clock_boot_ns(const struct clock *clock)
{
	return fake_clock_of(clock)->monotonic_ns + fake_clock_of(clock)->suspended_ns;
}

static inline uint64_t fake_clock_wall_ns(const struct clock *clock)
{
	return fake_clock_of(clock)->wall_ns;
}

static inline uint64_t fake_clock_thread_cpu_ns(const struct clock *clock)
{
	return fake_clock_of(clock)->thread_cpu_ns;
}

static inline void fake_clock_init(struct fake_clock *fake, uint64_t now_ns, uint64_t now_wall_ns)
{
	*fake = (struct fake_clock){
		.clock.monotonic_ns = fake_clock_monotonic_ns,
		.clock.boot_ns = fake_clock_boot_ns,
		.clock.wall_ns = fake_clock_wall_ns,
		.clock.thread_cpu_ns = fake_clock_thread_cpu_ns,
		.monotonic_ns = now_ns,
		.wall_ns = now_wall_ns,
	};
}

static inline void fake_clock_advance(struct fake_clock *fake, uint64_t span_ns)
{
	fake->monotonic_ns += span_ns;
	fake->wall_ns += span_ns;
}

/* The machine sleeps: the monotonic time stands still, and the boot and wall times go on. */
static inline void fake_clock_suspend(struct fake_clock *fake, uint64_t span_ns)
{
	fake->suspended_ns += span_ns;
	fake->wall_ns += span_ns;
}
