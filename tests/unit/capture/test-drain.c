#include <inttypes.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "daemon/capture/perf/drain.h"
#include "tests/unit/support/fake-clock.h"
#include "tests/unit/support/fake-kernel.h"
#include "tests/unit/support/test.h"

static struct fake_kernel *kernel;
static struct drain drain;
static struct fake_clock fake;
static uint64_t multiplexing; /* how many groups share the PMU */
static char seen[4096];

static void describe(void *userdata, const struct record *record)
{
	char *end = seen + strlen(seen);
	struct sample_weight weight;

	if (record->type == RECORD_SAMPLE) {
		end += sprintf(end, "sample@%" PRIu64, record->time_ns);
		for (struct cursor weights = record->sample.weights; weights.left > 0;) {
			cursor_copy(&weights, &weight, sizeof(weight));
			end += sprintf(end, ",e%u=%" PRIu64, weight.event, weight.weight);
		}
	} else if (record->type == RECORD_EXEC || record->type == RECORD_RENAME) {
		end += sprintf(end, "%s@%" PRIu64, record->type == RECORD_EXEC ? "exec" : "rename", record->time_ns);
	} else if (record->type == RECORD_MAP) {
		end += sprintf(end, "map:inode=%" PRIu64 ",id=%u", record->map.inode.number, record->map.build_id.size);
	} else if (record->type == RECORD_GAP) {
		end += sprintf(end, "gap@%" PRIu64 "-%" PRIu64, record->time_ns, record->gap_end_ns);
	} else if (record->type == RECORD_LOST || record->type == RECORD_THROTTLED) {
		end += sprintf(end, "%s=%" PRIu64, record->type == RECORD_LOST ? "lost" : "throttled",
			       record->n_samples);
	} else {
		return;
	}
	stpcpy(end, " ");
}

/* The state is the spec, or NULL. */
static int start(void **state)
{
	kernel = fake_kernel_new();
	fake_clock_init(&fake, 0, 0);
	multiplexing = 1;
	assert_ok(fake_kernel_open(kernel, *state ?: "{cycles/freq=1000/,instructions}", 128 * KIB));
	return drain_init(&drain, &kernel->counters, (struct record_sink){ describe, NULL }, &fake.clock);
}

static int stop(void **state)
{
	drain_done(&drain);
	fake_kernel_free(kernel);
	return 0;
}

static const char *pass_at(uint64_t time_ns)
{
	*seen = '\0';
	fake.monotonic_ns = time_ns;
	drain_sideband_until(&drain, time_ns);
	drain_samples_until(&drain, time_ns);
	return seen;
}

static bool write_sideband(unsigned cpu, uint32_t type, uint16_t misc, uint64_t time_ns, const void *body, size_t size)
{
	return fake_kernel_write(kernel, fake_event_on(kernel, EVENT_NONE, cpu), type, misc, time_ns, body, size);
}

static void write_comm(unsigned cpu, uint16_t misc, uint64_t time_ns)
{
	write_sideband(cpu, PERF_RECORD_COMM, misc, time_ns, (uint64_t[]){ 1, 'a' }, 16);
}

static bool write_sample(unsigned cpu, uint64_t time_ns, uint64_t period, uint64_t instructions, size_t stack_size)
{
	struct fake_event *leader = fake_event_on(kernel, 0, cpu);
	uint64_t leader_id = fake_event_id(kernel, leader),
		 member_id = fake_event_id(kernel, fake_event_on(kernel, 1, cpu));
	/* After the period: the group's times and counts, an empty callchain, no registers, and room for a stack. */
	uint64_t body[8192] = {
		leader_id, 0x1000,    1, time_ns,      cpu,       period, 2, time_ns, time_ns / multiplexing,
		0,         leader_id, 0, instructions, member_id, 0,      0, 0,       stack_size
	};

	return fake_kernel_write(kernel, leader, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, time_ns, body,
				 19 * 8 + stack_size);
}

static void sideband_of_all_cpus_comes_first_and_in_order(void **state)
{
	write_sample(0, 25, 1, 0, 8);
	write_comm(0, 0, 20);
	write_comm(9, PERF_RECORD_MISC_COMM_EXEC, 10);
	write_comm(9, 0, 30);
	assert_string_equal(pass_at(100), "exec@10 rename@20 rename@30 sample@25,e0=1 ");
}

static void records_after_the_clock_wait_for_the_next_pass(void **state)
{
	write_sample(0, 90, 1, 0, 8);
	write_sample(0, 120, 1, 0, 8);
	write_comm(1, 0, 110);
	assert_string_equal(pass_at(100), "sample@90,e0=1 ");
	assert_string_equal(pass_at(200), "rename@110 sample@120,e0=1 ");
}

static void samples_carry_their_period_and_each_cpus_member_growth(void **state)
{
	write_sample(0, 1, 500, 100, 8);
	write_sample(0, 2, 900, 350, 8);
	write_sample(6, 3, 700, 40, 8);
	assert_string_equal(pass_at(10), "sample@1,e0=500,e1=100 sample@2,e0=900,e1=250 sample@3,e0=700,e1=40 ");
}

static void lost_samples_are_counted_and_their_growth_goes_to_nobody(void **state)
{
	for (uint64_t i = 1; i <= 5; i++)
		assert_int_equal(write_sample(0, i, 1, 10 * i, 60000), i <= 2);
	/* The counter tells at once, and the LOST record that follows is not counted again. */
	assert_contains(pass_at(10), " lost=3 ");
	write_sample(0, 11, 1, 60, 60000);
	write_sample(0, 12, 1, 70, 60000);
	assert_string_equal(pass_at(20), "sample@11,e0=1 sample@12,e0=1,e1=10 ");
}

static void a_loss_on_one_cpu_leaves_anothers_counts_alone(void **state)
{
	for (uint64_t i = 1; i <= 3; i++)
		write_sample(0, i, 1, 10 * i, 60000);
	kernel->counters.settings.can_read_losses = false;
	pass_at(10);
	write_sample(0, 11, 1, 60, 8);
	write_sample(1, 12, 1, 5, 8);
	assert_string_equal(pass_at(20), "lost=1 sample@11,e0=1 sample@12,e0=1,e1=5 ");
}

static void throttled_time_becomes_samples(void **state)
{
	struct fake_event *leader = fake_event_on(kernel, 0, 0);
	uint64_t id = fake_event_id(kernel, leader);

	fake_kernel_write(kernel, leader, PERF_RECORD_THROTTLE, 0, 1, (uint64_t[]){ NS_PER_MS, id, id }, 24);
	fake_kernel_write(kernel, leader, PERF_RECORD_UNTHROTTLE, 0, 2, (uint64_t[]){ 5 * NS_PER_MS, id, id }, 24);
	assert_string_equal(pass_at(NS_PER_S), "throttled=4 ");
}

static void a_full_sideband_ring_is_a_gap_before_any_sample_is_read(void **state)
{
	uint64_t time_ns = 0, exit_body[3] = {}, begin_ns;

	while (write_sideband(2, PERF_RECORD_EXIT, 0, ++time_ns, exit_body, sizeof(exit_body)))
		continue;
	write_sample(0, 5000, 1, 0, 8);
	begin_ns = strtoull(must(startswith(pass_at(9000), "gap@")), NULL, 10);
	assert_in_range(begin_ns, time_ns * 3 / 4, time_ns - 1);
	assert_true(endswith(seen, "-9000 sample@5000,e0=1 "));

	write_comm(2, 0, 9001);
	assert_string_equal(pass_at(9002), "rename@9001 ");
	assert_int_equal(drain.n_sideband_lost, 1);
}

static void a_build_id_flag_that_we_did_not_ask_for_is_ignored(void **state)
{
	uint64_t body[] = { 1, 0x1000, 0x1000, 0, 20, 4242, 0, PROT_EXEC, '/' };

	write_sideband(0, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_BUILD_ID, 1, body,
		       sizeof(body));
	assert_string_equal(pass_at(10), "map:inode=4242,id=0 ");
}

static void a_sample_that_is_too_short_is_counted_and_skipped(void **state)
{
	struct fake_event *leader = fake_event_on(kernel, 0, 0);

	fake_kernel_write(kernel, leader, PERF_RECORD_SAMPLE, 0, 1,
			  (uint64_t[]){ fake_event_id(kernel, leader), 0, 0, 1 }, 32);
	write_sample(0, 2, 1, 0, 8);
	assert_string_equal(pass_at(10), "sample@2,e0=1 ");
	assert_int_equal(drain.n_malformed, 1);
}

static void write_clock_sample(struct fake_event *clock, uint16_t mode, uint64_t time_ns)
{
	const uint64_t body[8] = { fake_event_id(kernel, clock), 0x1000, 1, time_ns };

	fake_kernel_write(kernel, clock, PERF_RECORD_SAMPLE, mode, time_ns, body, sizeof(body));
}

static void the_samples_of_a_clock_and_of_its_twin_weigh_the_same(void **state)
{
	write_clock_sample(fake_event_on(kernel, 0, 0), PERF_RECORD_MISC_USER, 1);
	write_clock_sample(fake_twin_on(kernel, 0, 0), PERF_RECORD_MISC_USER, 2);
	assert_string_equal(pass_at(10), "sample@1,e0=10101010 sample@2,e0=10101010 ");
}

static void a_clock_is_sampled_only_in_the_host_or_only_in_guests(void **state)
{
	for (uint32_t event = 0; event < 2; event++) {
		write_clock_sample(fake_event_on(kernel, event, 0), PERF_RECORD_MISC_KERNEL, 1);
		write_clock_sample(fake_event_on(kernel, event, 0), PERF_RECORD_MISC_GUEST_USER, 2);
	}
	assert_string_equal(pass_at(10), "sample@1,e0=10101010 sample@2,e1=10101010 ");
}

#define IDLE_IP 0x2000

static unsigned n_judged;

static bool is_in_idle_loop(void *userdata, const struct record *record)
{
	struct cursor chain = record->sample.kernel_chain;

	n_judged++;
	return cursor_u64(&chain) == IDLE_IP;
}

static void write_idle_tasks_sample(uint64_t time_ns, uint64_t frame)
{
	struct fake_event *clock = fake_event_on(kernel, 0, 0);
	const uint64_t body[10] = {
		fake_event_id(kernel, clock), 0x1000, 0, time_ns, 0, 2, PERF_CONTEXT_KERNEL, frame
	};

	fake_kernel_write(kernel, clock, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, time_ns, body, sizeof(body));
}

static void repeats_of_an_idle_sample_are_skipped_and_an_interrupt_among_them_is_not(void **state)
{
	drain.idle_judge.is_idle = is_in_idle_loop;
	for (uint64_t time_ns = 1; time_ns <= 100; time_ns++)
		write_idle_tasks_sample(time_ns, time_ns == 40 || time_ns == 41 ? 0x3000 : IDLE_IP);
	assert_string_equal(pass_at(100), "sample@40,e0=10101010 sample@41,e0=10101010 ");
	assert_int_equal(n_judged, 4);
	assert_true(ring_is_empty(&kernel->counters.cpus.items[0].samples));
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
#define TEST_WITH(name, spec) cmocka_unit_test_prestate_setup_teardown(name, start, stop, spec)

RUN_TESTS(TEST(sideband_of_all_cpus_comes_first_and_in_order), TEST(records_after_the_clock_wait_for_the_next_pass),
	  TEST(samples_carry_their_period_and_each_cpus_member_growth),
	  TEST(lost_samples_are_counted_and_their_growth_goes_to_nobody),
	  TEST(a_loss_on_one_cpu_leaves_anothers_counts_alone), TEST(throttled_time_becomes_samples),
	  TEST(a_full_sideband_ring_is_a_gap_before_any_sample_is_read),
	  TEST(a_build_id_flag_that_we_did_not_ask_for_is_ignored),
	  TEST(a_sample_that_is_too_short_is_counted_and_skipped),
	  TEST_WITH(the_samples_of_a_clock_and_of_its_twin_weigh_the_same, "cpu-clock"),
	  TEST_WITH(repeats_of_an_idle_sample_are_skipped_and_an_interrupt_among_them_is_not, "cpu-clock"),
	  TEST_WITH(a_clock_is_sampled_only_in_the_host_or_only_in_guests, "cpu-clock:H,task-clock:G"));
