#include "tests/unit/support/fake-clock.h"
#include "tests/unit/support/test.h"

#define START_WALL_NS (UINT64_C(1767571200) * NS_PER_S)

static void a_suspend_moves_the_wall_time_of_earlier_moments(void **state)
{
	struct fake_clock fake;

	fake_clock_init(&fake, 100 * NS_PER_S, START_WALL_NS);
	fake_clock_advance(&fake, 5 * NS_PER_S);
	assert_int_equal(clock_to_wall_ns(&fake.clock, 101 * NS_PER_S), START_WALL_NS + NS_PER_S);

	fake_clock_suspend(&fake, 60 * NS_PER_S);
	assert_int_equal(clock_boot_ns(&fake.clock), 165 * NS_PER_S);
	assert_int_equal(clock_to_wall_ns(&fake.clock, 101 * NS_PER_S), START_WALL_NS + 61 * NS_PER_S);
}

/* The first reading of the wall clock comes a second late, as if the thread had been preempted before it. */
static uint64_t preempted_wall_ns(const struct clock *clock)
{
	struct fake_clock *fake = (struct fake_clock *)clock;

	if (fake->wall_ns == START_WALL_NS)
		fake_clock_advance(fake, NS_PER_S);
	return fake->wall_ns;
}

static void preemption_between_the_readings_does_not_shift_a_wall_time(void **state)
{
	struct fake_clock fake;

	fake_clock_init(&fake, 100 * NS_PER_S, START_WALL_NS);
	fake.clock.wall_ns = preempted_wall_ns;
	assert_int_equal(clock_to_wall_ns(&fake.clock, 100 * NS_PER_S), START_WALL_NS);
}

RUN_TESTS(TEST(a_suspend_moves_the_wall_time_of_earlier_moments),
	  TEST(preemption_between_the_readings_does_not_shift_a_wall_time));
