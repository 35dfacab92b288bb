#include "tests/unit/support/fake-kernel.h"
#include "tests/unit/support/sysfs.h"
#include "tests/unit/support/test.h"

static void a_group_opens_on_both_kinds_of_core(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

	assert_ok(fake_kernel_open(kernel, "{cycles,instructions}", 0));
	assert_int_equal(kernel->counters.cpus.n, 7);
	CPUSET_FOREACH(cpu, &hybrid_machine()->online) {
		struct fake_event *leader = must(fake_event_on(kernel, 0, cpu)),
				  *member = must(fake_event_on(kernel, 1, cpu));

		assert_ptr_equal(member->leader, leader);
		assert_true(leader->enabled && leader->attr.sample_type & PERF_SAMPLE_READ &&
			    leader->attr.sample_type & PERF_SAMPLE_PERIOD);
		assert_int_equal(member->attr.sample_period, 0);
		assert_int_equal(leader->ring_size, 2 * MIB);
		assert_true(must(fake_event_on(kernel, EVENT_NONE, cpu))->enabled);
	}
}

/* The leader's first CPU is the member's fifth, so an index would find the wrong one. */
static void a_member_finds_its_leader_by_cpu_or_opens_alone(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

	capture_log();
	assert_ok(fake_kernel_open(kernel, "{cpu_atom/cycles/,instructions/cpus=0-8/}", 0));
	CPUSET_FOREACH(cpu, &hybrid_machine()->online) {
		struct fake_event *member = fake_event_on(kernel, 1, cpu);

		assert_int_equal(fake_event_on(kernel, 0, cpu) != NULL, cpu >= 6);
		assert_int_equal(member != NULL, cpu != 9);
		if (!member)
			continue;
		assert_ptr_equal(member->leader, fake_event_on(kernel, 0, cpu));
		assert_int_equal(member->attr.sample_freq, cpu >= 6 ? 0 : 99);
		assert_int_equal(member->output != NULL, cpu < 6);
	}
	assert_string_equal(captured_log, "Event 'instructions' is sampled alone on CPU 0-3, where its leader "
					  "'cpu_atom/cycles/' does not run.\n");
}

static void leaders_come_first_and_a_cpu_has_one_sample_ring(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

	capture_log();
	assert_ok(fake_kernel_open(kernel, "{cycles/cpus=1/,instructions},cpu-clock", 0));
	CPUSET_FOREACH(cpu, &hybrid_machine()->online) {
		struct fake_event *member = must(fake_event_on(kernel, 1, cpu)),
				  *clock = must(fake_event_on(kernel, 2, cpu));

		assert_true(clock < member);
		assert_ptr_equal(clock->output, cpu == 1 ? fake_event_on(kernel, 0, cpu) : clock);
		assert_ptr_equal(member->output, cpu == 1 ? NULL : clock);
		assert_ptr_not_equal(must(fake_event_on(kernel, EVENT_NONE, cpu))->output, clock->output);
	}
}

static void a_cpu_without_events_still_reports_processes(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

	assert_ok(fake_kernel_open(kernel, "cpu-clock/cpus=8/", 0));
	assert_null(fake_event_on(kernel, 0, 0));
	assert_true(must(fake_event_on(kernel, EVENT_NONE, 0))->attr.mmap2);
}

static void without_a_pmu_cycles_becomes_cpu_clock(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

	capture_log();
	kernel->has_pmu = false;
	assert_ok(fake_kernel_open(kernel, "{cycles,instructions,page-faults}", 0));
	assert_int_equal(kernel->list.n, 2);
	assert_string_equal(kernel->list.events[0].name, "cpu-clock");
	assert_ptr_equal(must(fake_event_on(kernel, 1, 9))->leader, fake_event_on(kernel, 0, 9));
	assert_contains(
		captured_log,
		"no PMU that can sample 'cycles', as is common in virtual machines. Sampling cpu-clock instead.");
	assert_contains(
		captured_log,
		"no PMU that can sample 'instructions', as is common in virtual machines. Going on without it.");
}

static void a_rate_above_the_limit_is_lowered(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

	capture_log();
	assert_ok(fake_kernel_open(kernel, "cycles/freq=9000/,cpu-clock/period=1/", 0));
	assert_int_equal(must(fake_event_on(kernel, 0, 0))->attr.sample_freq, 5000);
	assert_int_equal(must(fake_event_on(kernel, 1, 0))->attr.sample_period, 10000);
	assert_contains(captured_log, "kernel.perf_event_max_sample_rate");
}

static void rings_grow_with_the_rate(void **state)
{
	static const struct {
		const char *spec;
		size_t ring_size;
	} cases[] = { { "cpu-clock/freq=999/", 8 * MIB },
		      { "cpu-clock/freq=1999/", 16 * MIB },
		      { "cpu-clock/freq=4999/", 32 * MIB },
		      { "page-faults/period=1/", 8 * MIB } };

	ARRAY_FOREACH(each, cases) {
		_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

		assert_ok(fake_kernel_open(kernel, each->spec, 0));
		assert_int_equal(must(fake_event_on(kernel, 0, 0))->ring_size, each->ring_size);
	}
}

static void rings_shrink_evenly_to_fit_locked_memory(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new(), *starved = fake_kernel_new();

	capture_log();
	kernel->lockable_bytes = 7 * (516 * KIB);
	assert_ok(fake_kernel_open(kernel, "cpu-clock", 0));
	CPUSET_FOREACH(cpu, &hybrid_machine()->online)
		assert_int_equal(must(fake_event_on(kernel, 0, cpu))->ring_size, 256 * KIB);
	assert_contains(captured_log, "rings of 256 KiB instead of 2048 KiB");

	capture_log();
	starved->lockable_bytes = 500 * KIB;
	assert_int_equal(fake_kernel_open(starved, "cpu-clock", 0), -EPERM);
	assert_contains(captured_log, "RLIMIT_MEMLOCK");
}

RUN_TESTS(TEST(a_group_opens_on_both_kinds_of_core), TEST(a_member_finds_its_leader_by_cpu_or_opens_alone),
	  TEST(leaders_come_first_and_a_cpu_has_one_sample_ring), TEST(a_cpu_without_events_still_reports_processes),
	  TEST(without_a_pmu_cycles_becomes_cpu_clock), TEST(a_rate_above_the_limit_is_lowered),
	  TEST(rings_grow_with_the_rate), TEST(rings_shrink_evenly_to_fit_locked_memory));
