#include "daemon/pipeline/rate-governor.h"
#include "tests/unit/support/test.h"

#define CORES 0.05

/* In cores, at the full rate. */
struct load {
	double fixed, for_samples;
	uint64_t samples_per_s;
};

/* Returns how often the rate changed. */
static unsigned live_through(struct rate_governor *governor, struct load load, unsigned n_windows)
{
	unsigned n_changes = 0;

	for (unsigned i = 0; i < n_windows; i++) {
		double used = load.fixed + load.for_samples / (1 << governor->slowdown);
		struct budget_window window = { BUDGET_WINDOW_NS, (uint64_t)(used * BUDGET_WINDOW_NS),
						(load.samples_per_s >> governor->slowdown) * BUDGET_WINDOW_NS /
							NS_PER_S };

		n_changes += rate_governor_observe(governor, CORES, window);
	}
	return n_changes;
}

static void a_brief_excess_changes_nothing(void **state)
{
	struct rate_governor governor = {};

	for (int i = 0; i < 10; i++)
		assert_int_equal(live_through(&governor, (struct load){ 1, 0.01, 800 }, 2) +
					 live_through(&governor, (struct load){ 0, 0.01, 800 }, 1),
				 0);
}

static void a_steady_load_settles_at_the_highest_rate_that_fits(void **state)
{
	for (int percent = 6; percent < 400; percent += 7) {
		struct load load = { 0, percent / 100.0, 100000 };
		struct rate_governor governor = {};

		live_through(&governor, load, 10);
		assert_int_equal(live_through(&governor, load, 100), 0);
		assert_in_range(1000 * load.for_samples / (1 << governor.slowdown), 1000 * CORES / 2, 1000 * CORES);
	}
}

static void the_full_rate_returns_after_the_load(void **state)
{
	struct rate_governor governor = {};

	live_through(&governor, (struct load){ 0, 3, 100000 }, 10);
	assert_true(governor.slowdown > 4);
	live_through(&governor, (struct load){ 0, 0.001, 100 }, 10);
	assert_int_equal(governor.slowdown, 0);
}

static void a_cost_that_is_not_the_samples_does_not_blind_it(void **state)
{
	struct rate_governor governor = {};

	live_through(&governor, (struct load){ 0.5, 0.001, 800 }, 100);
	assert_in_range(800 >> governor.slowdown, 10, 20);
}

RUN_TESTS(TEST(a_brief_excess_changes_nothing), TEST(a_steady_load_settles_at_the_highest_rate_that_fits),
	  TEST(the_full_rate_returns_after_the_load), TEST(a_cost_that_is_not_the_samples_does_not_blind_it));
