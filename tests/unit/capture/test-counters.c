#include "common/clock.h"
#include "daemon/capture/perf/multiplexing.h"
#include "daemon/capture/perf/turns.h"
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
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

	capture_log();
	kernel->lockable_bytes = 7 * (516 * KIB);
	assert_ok(fake_kernel_open(kernel, "cpu-clock", 0));
	CPUSET_FOREACH(cpu, &hybrid_machine()->online)
		assert_int_equal(must(fake_event_on(kernel, 0, cpu))->ring_size, 256 * KIB);
	assert_contains(captured_log, "rings of 256 KiB instead of 2048 KiB");

	fake_kernel_free(kernel);
	kernel = fake_kernel_new();
	capture_log();
	kernel->lockable_bytes = 500 * KIB;
	assert_int_equal(fake_kernel_open(kernel, "cpu-clock", 0), -EPERM);
	assert_contains(captured_log, "RLIMIT_MEMLOCK");
}

static void too_much_precision_is_lowered_for_each_kind_of_core(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

	capture_log();
	kernel->max_precision[0] = 3;
	kernel->max_precision[1] = 1;
	assert_ok(fake_kernel_open(kernel, "cycles:ppp", 0));
	assert_string_equal(kernel->list.events[0].name, "cycles");
	assert_int_equal(must(fake_event_on(kernel, 0, 0))->attr.precise_ip, 3);
	assert_int_equal(must(fake_event_on(kernel, 0, 6))->attr.precise_ip, 1);
	assert_contains(captured_log, "Sampling 'cycles' on CPU 6,8-9 with precision 1 instead of 3");
	assert_null(strstr(captured_log, "no PMU"));
}

static void modifiers_choose_host_guest_and_hypervisor(void **state)
{
	static const struct {
		const char *spec;
		bool exclude_host, exclude_guest, exclude_hv, exclude_user;
	} cases[] = {
		{ "cycles", false, false, false, false },      { "cycles:H", false, true, false, false },
		{ "cycles:G", true, false, false, false },     { "cycles:GH", false, false, false, false },
		{ "cycles:uG", true, false, true, false },     { "cycles:h", false, false, false, true },
		{ "{cycles:u}:kH", false, true, true, false },
	};

	ARRAY_FOREACH(each, cases) {
		_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();
		const struct perf_event_attr *attr;

		assert_ok(fake_kernel_open(kernel, each->spec, 0));
		attr = &must(fake_event_on(kernel, 0, 0))->attr;
		assert_int_equal(attr->exclude_host, each->exclude_host);
		assert_int_equal(attr->exclude_guest, each->exclude_guest);
		assert_int_equal(attr->exclude_hv, each->exclude_hv);
		assert_int_equal(attr->exclude_user, each->exclude_user);
	}
}

/* Its counter and its twin have each been enabled for half of the time. */
static void set_times(struct fake_kernel *kernel, uint32_t event, unsigned cpu, uint64_t enabled_ms,
		      uint64_t running_ms)
{
	fake_event_set_times(fake_event_on(kernel, event, cpu), enabled_ms * NS_PER_MS / 2, running_ms * NS_PER_MS / 2);
	fake_event_set_times(fake_twin_on(kernel, event, cpu), enabled_ms * NS_PER_MS / 2, running_ms * NS_PER_MS / 2);
}

static void a_multiplexed_event_is_reported_once_and_for_as_long_as_that_lasts(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();
	struct multiplexing multiplexing = {};

	assert_ok(fake_kernel_open(kernel, "cycles/cpus=0/,instructions/cpus=0/", 0));
	capture_log();
	for (uint64_t i = 1; i <= 2; i++) {
		set_times(kernel, 0, 0, 1000 * i, 1000 * i);
		set_times(kernel, 1, 0, 1000 * i, 250 * i);
		multiplexing_check(&multiplexing, &kernel->counters, &kernel->list);
		assert_false(multiplexing.events[0].is_multiplexed);
		assert_true(multiplexing.events[1].is_multiplexed && multiplexing.events[1].running_share == 0.25);
	}
	assert_non_null(startswith(captured_log, "Event 'instructions' is on the PMU for 25% of the time"));
	assert_string_equal(strchr(captured_log, '\n'), "\n");

	set_times(kernel, 1, 0, 3000, 1500);
	multiplexing_check(&multiplexing, &kernel->counters, &kernel->list);
	assert_false(multiplexing.events[1].is_multiplexed);
}

static void a_group_that_never_runs_is_warned_of_once_it_has_had_its_chance(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();
	struct multiplexing multiplexing = {};

	assert_ok(fake_kernel_open(kernel, "{cpu-clock,cycles,instructions}", 0));
	capture_log();
	set_times(kernel, 0, 8, 4, 0);
	multiplexing_check(&multiplexing, &kernel->counters, &kernel->list);
	assert_string_equal(captured_log, "");

	CPUSET_FOREACH(cpu, &hybrid_machine()->online)
		set_times(kernel, 0, cpu, 1000, cpu <= 3 ? 1000 : 0);
	multiplexing_check(&multiplexing, &kernel->counters, &kernel->list);
	assert_contains(captured_log, "The group of 'cpu-clock' takes no samples on CPU 6,8-9");
	assert_contains(captured_log, "kernel.nmi_watchdog=0");
}

static void a_group_and_its_twin_share_a_ring_and_never_run_together(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();
	struct fake_event *first, *twin;
	uint64_t now_ns = NS_PER_S;

	assert_ok(fake_kernel_open(kernel, "{cycles,instructions},sched:sched_switch", 0));
	first = must(fake_event_on(kernel, 0, 6));
	twin = must(fake_twin_on(kernel, 0, 6));
	assert_ptr_equal(twin->output, first);
	assert_ptr_equal(must(fake_twin_on(kernel, 1, 6))->leader, twin);
	assert_null(fake_twin_on(kernel, 2, 6));
	for (int turn = 0; turn < 5; turn++) {
		now_ns = turns_take(&kernel->counters, now_ns);
		assert_int_equal(first->enabled, turn % 2 == 0);
		assert_int_equal(twin->enabled, turn % 2 == 1);
		assert_true(must(fake_event_on(kernel, 2, 6))->enabled);
	}
	assert_ok(counters_stop_sampling(&kernel->counters));
	assert_int_equal(turns_take(&kernel->counters, now_ns), FOREVER_NS);
	assert_false(first->enabled || twin->enabled);
}

/* Plays the kernel's timers on CPU 0, where a job runs for a fifth of each of its periods. Returns the job's samples,
 * as a share of those that are due to it at 99 Hz. */
static double sample_a_periodic_job(struct fake_kernel *kernel, uint64_t job_period_ns, uint64_t span_ns)
{
	const struct fake_event *timers[] = { fake_event_on(kernel, 0, 0), fake_twin_on(kernel, 0, 0) };
	uint64_t left_ns[] = { timers[0]->attr.sample_period, timers[1]->attr.sample_period };
	uint64_t now_ns = 0, n_samples = 0;

	while (now_ns < span_ns) {
		uint64_t end_ns = turns_take(&kernel->counters, now_ns);
		size_t running = timers[1]->enabled;
		uint64_t sample_ns = now_ns + left_ns[running];

		for (; sample_ns < end_ns; sample_ns += timers[running]->attr.sample_period)
			if (sample_ns % job_period_ns >= job_period_ns / 5 * 4) {
				kernel->counters.cpus.items[0].turn.n_samples++;
				n_samples++;
			}
		left_ns[running] = sample_ns - end_ns;
		now_ns = end_ns;
	}
	return (double)n_samples / (99.0 * (double)now_ns / NS_PER_S / 5);
}

/* The CPU is otherwise idle, so the job's own samples set the length of the turns. */
static void a_periodic_job_gets_its_share_even_at_the_period_of_a_counter(void **state)
{
	const uint64_t period_ns = NS_PER_S / 99;
	const struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
					       .config = PERF_COUNT_SW_CPU_CLOCK,
					       .sample_period = period_ns };
	const uint64_t job_periods_ns[] = { period_ns,
					    attr_with_skew(clock, false).sample_period,
					    attr_with_skew(clock, true).sample_period,
					    10 * NS_PER_MS,
					    2 * period_ns,
					    NS_PER_S };

	hash_seed = 1;
	ARRAY_FOREACH(job_period_ns, job_periods_ns) {
		_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();

		assert_ok(fake_kernel_open(kernel, "cpu-clock/cpus=0/", 0));
		assert_in_range(1000 * sample_a_periodic_job(kernel, *job_period_ns, 100000 * NS_PER_S), 970, 1030);
	}
}

static void an_idle_machine_changes_over_about_once_in_ten_seconds(void **state)
{
	_cleanup_(fake_kernel_freep) struct fake_kernel *kernel = fake_kernel_new();
	uint64_t n_calls = 0;

	assert_ok(fake_kernel_open(kernel, "cpu-clock", 0));
	for (uint64_t now_ns = 0; now_ns < 10000 * NS_PER_S; n_calls++)
		now_ns = turns_take(&kernel->counters, now_ns);
	assert_in_range(n_calls, 900, 1100);
}

RUN_TESTS(TEST(a_group_opens_on_both_kinds_of_core), TEST(a_member_finds_its_leader_by_cpu_or_opens_alone),
	  TEST(leaders_come_first_and_a_cpu_has_one_sample_ring), TEST(a_cpu_without_events_still_reports_processes),
	  TEST(without_a_pmu_cycles_becomes_cpu_clock), TEST(a_rate_above_the_limit_is_lowered),
	  TEST(rings_grow_with_the_rate), TEST(rings_shrink_evenly_to_fit_locked_memory),
	  TEST(too_much_precision_is_lowered_for_each_kind_of_core), TEST(modifiers_choose_host_guest_and_hypervisor),
	  TEST(a_multiplexed_event_is_reported_once_and_for_as_long_as_that_lasts),
	  TEST(a_group_that_never_runs_is_warned_of_once_it_has_had_its_chance),
	  TEST(a_group_and_its_twin_share_a_ring_and_never_run_together),
	  TEST(a_periodic_job_gets_its_share_even_at_the_period_of_a_counter),
	  TEST(an_idle_machine_changes_over_about_once_in_ten_seconds));
