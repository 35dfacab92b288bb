#include "daemon/pipeline/idle-task.h"
#include "tests/unit/support/test.h"

enum {
	IDLE = 0x10,
	DRIVER = 0x20,
	SOFTIRQ = 0x180,
	HARDIRQ = 0x280,
	THREAD = 0x380
};

static const struct landmarks landmarks = { {
	{ { 0x100, 0x200 }, LANDMARK_SOFTIRQ },
	{ { 0x200, 0x300 }, LANDMARK_HARDIRQ },
	{ { 0x300, 0x400 }, LANDMARK_TASK },
} };

static void the_innermost_interrupt_counts_and_the_idle_loop_is_cut_off(void **state)
{
	static const struct {
		uint64_t chain[6];
		enum landmark_kind kind;
		size_t n_kept;
	} cases[] = {
		{ { IDLE, IDLE }, LANDMARK_NONE, 6 },
		{ { DRIVER, HARDIRQ, IDLE }, LANDMARK_HARDIRQ, 2 },
		{ { DRIVER, SOFTIRQ, HARDIRQ, IDLE }, LANDMARK_SOFTIRQ, 3 },
		{ { DRIVER, HARDIRQ, DRIVER, SOFTIRQ, HARDIRQ, IDLE }, LANDMARK_HARDIRQ, 5 },
		{ { SOFTIRQ, IDLE }, LANDMARK_SOFTIRQ, 1 },
		{ { DRIVER, 0x200, IDLE }, LANDMARK_SOFTIRQ, 2 },  /* the call was its function's last instruction */
		{ { DRIVER, SOFTIRQ, THREAD }, LANDMARK_TASK, 6 }, /* ksoftirqd, outside our pid namespace */
	};

	ARRAY_FOREACH(each, cases) {
		struct sample sample = { .kernel_chain = cursor_over(each->chain, sizeof(each->chain)) };
		struct activity activity = activity_of_sample(&sample, &landmarks);

		assert_int_equal(activity.kind, each->kind);
		assert_int_equal(activity.kernel_chain.left, each->n_kept * sizeof(uint64_t));
	}
}

static uint64_t members_weight(struct carried_counts *carried, const struct sample *sample)
{
	struct sample_weight room[EVENTS_MAX], weights[2];
	struct cursor taken = carried_counts_take(carried, sample, room);

	assert_int_equal(taken.left, sizeof(weights));
	cursor_copy(&taken, weights, sizeof(weights));
	assert_int_equal(weights[0].weight, 1000);
	return weights[1].weight;
}

static void only_a_clocks_members_are_carried_and_only_to_the_next_sample_on_that_cpu(void **state)
{
	static const struct sample_weight weights[] = { { 0, 1000 }, { 1, 7 } };
	_cleanup_(carried_counts_done) struct carried_counts carried = {};
	struct sample of_pmu = { .weights = cursor_over(weights, sizeof(weights)) };
	struct sample of_clock = { .weights = of_pmu.weights, .is_of_clock = true };
	struct sample elsewhere = { .weights = of_pmu.weights, .is_of_clock = true, .cpu = 1 };

	carried_counts_add(&carried, &of_pmu);
	assert_int_equal(members_weight(&carried, &of_pmu), 7);
	carried_counts_add(&carried, &of_clock);
	carried_counts_add(&carried, &of_clock);
	assert_int_equal(members_weight(&carried, &elsewhere), 7);
	assert_int_equal(members_weight(&carried, &of_clock), 21);
	assert_int_equal(members_weight(&carried, &of_clock), 7);
}

RUN_TESTS(TEST(the_innermost_interrupt_counts_and_the_idle_loop_is_cut_off),
	  TEST(only_a_clocks_members_are_carried_and_only_to_the_next_sample_on_that_cpu));
