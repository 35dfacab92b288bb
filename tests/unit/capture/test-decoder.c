#include <inttypes.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "tests/unit/support/made-sample.h"
#include "tests/unit/support/test.h"

#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define MS NS_PER_MS
#define PID 100

/* x86's stack pointer and program counter. */
#define SP_AND_PC (1 << 7 | 1 << 8)

enum {
	LEADER = 1,
	MEMBER,
};

static struct decoder decoder;
static struct record last;
static char weights[128];
static uint64_t last_pc, last_stack_word;

static int stop(void **state)
{
	decoder_done(&decoder);
	decoder = (struct decoder){};
	return 0;
}

static void take(void *userdata, const struct record *record)
{
	struct cursor registers = record->sample.registers, stack = record->sample.stack;
	char *end = weights;

	last = *record;
	if (record->type != RECORD_SAMPLE)
		return;
	for (struct cursor rest = record->sample.weights; rest.left > 0;) {
		struct sample_weight weight;

		cursor_copy(&rest, &weight, sizeof(weight));
		end += sprintf(end, "%se%u=%" PRIu64, end > weights ? " " : "", weight.event, weight.weight);
	}
	cursor_u64(&registers);
	last_pc = cursor_u64(&registers);
	last_stack_word = cursor_u64(&stack);
}

/* Returns a sample's weights. */
static const char *feed(struct cursor bytes)
{
	*weights = '\0';
	assert_ok(decoder_feed(&decoder, bytes, &(struct record_sink){ .take = take }));
	return weights;
}

static void add_leader(struct perf_event_attr attr)
{
	attr.sample_type |= BASIC_FIELDS;
	attr.sample_period = 1000;
	attr.sample_id_all = true;
	assert_ok(decoder_add_stream(&decoder, LEADER, 0, &attr));
}

static void add_group(uint64_t read_format, bool is_inherited)
{
	add_leader((struct perf_event_attr){ .sample_type = PERF_SAMPLE_READ,
					     .read_format = read_format | PERF_FORMAT_GROUP | PERF_FORMAT_ID,
					     .inherit = is_inherited });
	assert_ok(decoder_add_stream(&decoder, MEMBER, 1, &(struct perf_event_attr){ .sample_type = BASIC_FIELDS }));
}

static const char *feed_timed(uint64_t enabled_ns, uint64_t running_ns, uint64_t count)
{
	return feed(USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, 2, enabled_ns, running_ns, 0, LEADER, count, MEMBER));
}

static void a_multiplexed_group_is_scaled_by_its_share_since_the_last_sample(void **state)
{
	add_group(TIMES, false);
	assert_string_equal(feed_timed(3600 * NS_PER_S, 3600 * NS_PER_S, 50), "e0=1000 e1=50");
	assert_string_equal(feed_timed(3600 * NS_PER_S + 30 * MS, 3600 * NS_PER_S + 10 * MS, 70), "e0=3000 e1=60");
	assert_string_equal(feed_timed(3600 * NS_PER_S + 40 * MS, 3600 * NS_PER_S + 20 * MS, 77), "e0=1000 e1=7");
}

static void a_multiplexed_counter_that_is_read_alone_is_scaled(void **state)
{
	add_leader((struct perf_event_attr){ .sample_type = PERF_SAMPLE_READ, .read_format = TIMES | PERF_FORMAT_ID });
	assert_string_equal(feed(USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, 1000, 5 * MS, 2 * MS, LEADER)),
			    "e0=2500");
}

static void one_sample_does_not_stand_for_an_hour_off_the_pmu(void **state)
{
	add_group(TIMES, false);
	assert_string_equal(feed_timed(3600 * NS_PER_S, 10 * MS, 50), "e0=1000 e1=50");
	/* A rare event has long between samples, in which its group has had many turns. */
	assert_string_equal(feed_timed(3660 * NS_PER_S, 30 * NS_PER_S + 10 * MS, 60), "e0=2000 e1=20");
}

static const char *feed_of_thread(uint32_t tid, uint64_t count)
{
	return feed(USER_SAMPLE(LEADER, 0x1000, IDS(PID, tid), 1, 2, 0, LEADER, count, MEMBER));
}

static void feed_new_thread(uint32_t tid)
{
	feed(MADE_RECORD(PERF_RECORD_FORK, 0, IDS(PID, PID), IDS(tid, PID), 1, IDS(PID, PID), 1, LEADER));
}

static void an_inherited_group_counts_for_each_thread_and_a_reused_id_starts_afresh(void **state)
{
	add_group(0, true);
	assert_string_equal(feed_of_thread(101, 1000), "e0=1000 e1=1000");
	assert_string_equal(feed_of_thread(102, 5), "e0=1000 e1=5");
	assert_string_equal(feed_of_thread(101, 1010), "e0=1000 e1=10");
	feed_new_thread(102);
	assert_string_equal(feed_of_thread(102, 8), "e0=1000 e1=8");
}

static void a_loss_costs_each_thread_that_ran_its_growth_and_later_threads_nothing(void **state)
{
	add_group(0, true);
	feed_of_thread(101, 10);
	feed_of_thread(102, 10);
	decoder_note_loss(&decoder, LEADER);
	feed_new_thread(103);
	assert_string_equal(feed_of_thread(101, 500), "e0=1000");
	assert_string_equal(feed_of_thread(102, 500), "e0=1000");
	assert_string_equal(feed_of_thread(103, 7), "e0=1000 e1=7");
	assert_string_equal(feed_of_thread(102, 503), "e0=1000 e1=3");
}

static void add_with_registers(struct perf_event_attr attr)
{
	attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr.sample_regs_user = SP_AND_PC;
	add_leader(attr);
}

/* The fields for the registers and for a stack of one word. */
#define USER_STATE(pc) PERF_SAMPLE_REGS_ABI_64, 0x7000, pc, 8, 0x5ac, 8

static void the_counters_after_a_branch_stack_are_stepped_over(void **state)
{
	add_with_registers((struct perf_event_attr){ .sample_type = PERF_SAMPLE_BRANCH_STACK,
						     .branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX | 1 << 19 });
	feed(USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, 2, 31, 1, 2, 0, 3, 4, 0, 0, 0, USER_STATE(0x1000)));
	assert_int_equal(last_pc, 0x1000);
	assert_int_equal(last_stack_word, 0x5ac);
}

static void vector_registers_are_stepped_over(void **state)
{
	add_with_registers((struct perf_event_attr){});
	feed(USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, PERF_SAMPLE_REGS_ABI_64 | 4, 0x7000, 0x1000, 2, 2, 1, 1, 11,
			 12, 21, 22, 31, 8, 0x5ac, 8));
	assert_int_equal(last.sample.registers_abi, PERF_SAMPLE_REGS_ABI_64);
	assert_int_equal(last_stack_word, 0x5ac);
}

/* `first` and `second` are a device and an inode, or a build id after its size. */
static struct map_record feed_flagged_map(uint64_t id, uint64_t time_ns, uint64_t first, uint64_t second)
{
	feed(MADE_RECORD(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_BUILD_ID, IDS(PID, PID),
			 0x1000, 0x1000, 0, first, second, 0, PROT_EXEC, '/', IDS(PID, PID), time_ns, id));
	assert_int_equal(last.type, RECORD_MAP);
	return last.map;
}

static void a_build_id_is_believed_where_perf_put_it_and_not_where_the_flag_leaked(void **state)
{
	const struct perf_event_attr tracking = { .sample_type = BASIC_FIELDS,
						  .sample_id_all = true,
						  .build_id = true };

	add_leader((struct perf_event_attr){});
	assert_int_equal(feed_flagged_map(LEADER, 5, IDS(8, 1), 77).inode.number, 77);
	assert_int_equal(feed_flagged_map(LEADER, 5, IDS(8, 0xc0ffee11), 77).build_id.size, 8);
	assert_ok(decoder_add_stream(&decoder, MEMBER, EVENT_NONE, &tracking));
	assert_int_equal(feed_flagged_map(0, 0, IDS(8, 1), 77).build_id.size, 8);
	assert_int_equal(feed_flagged_map(LEADER, 5, IDS(8, 1), 77).inode.number, 77);
}

/* From here on, the event is at 0x1000 and the interrupt at 0x2000. */

static void add_precise(enum precise_pmu pmu, uint64_t fields)
{
	decoder_set_pmu(&decoder, pmu);
	add_with_registers((struct perf_event_attr){ .sample_type = fields, .precise_ip = 2 });
}

static void assert_moments(uint64_t pc, uint64_t precise_ip)
{
	assert_int_equal(last_pc, pc);
	assert_int_equal(last.sample.precise_ip, precise_ip);
}

static void mixed_registers_get_the_interrupts_address_from_the_chain(void **state)
{
	const enum precise_pmu pmus[] = { PRECISE_PMU_IBS, PRECISE_PMU_LEGACY_PEBS };

	ARRAY_FOREACH(pmu, pmus) {
		add_precise(*pmu, PERF_SAMPLE_CALLCHAIN);
		feed(EXACT_USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, 2, PERF_CONTEXT_USER, 0x2000,
				       USER_STATE(0x1000)));
		assert_moments(0x2000, 0x1000);
		assert_int_equal(last_stack_word, 0x5ac);
		stop(state);
	}
}

static void registers_that_are_all_the_events_are_left_alone(void **state)
{
	add_precise(PRECISE_PMU_OTHER, PERF_SAMPLE_CALLCHAIN);
	feed(EXACT_USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, 2, PERF_CONTEXT_USER, 0x2000, USER_STATE(0x1000)));
	assert_moments(0x1000, 0);
	stop(state);

	add_precise(PRECISE_PMU_LEGACY_PEBS, PERF_SAMPLE_REGS_INTR);
	feed(EXACT_USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, USER_STATE(0x1000), PERF_SAMPLE_REGS_ABI_NONE));
	assert_moments(0x1000, 0);
}

static void mixed_registers_without_a_chain_are_dropped_until_the_kernel_shows_that_it_does_not_mix(void **state)
{
	add_precise(PRECISE_PMU_IBS, 0);
	feed(EXACT_USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, USER_STATE(0x1000)));
	assert_moments(0, 0);
	assert_int_equal(last.sample.ip, 0x1000);
	/* IBS had no valid address. */
	feed(USER_SAMPLE(LEADER, 0x2000, IDS(PID, PID), 1, USER_STATE(0x2000)));
	assert_moments(0x2000, 0);

	feed(EXACT_USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, USER_STATE(0x2000)));
	assert_moments(0x2000, 0x1000);
	feed(EXACT_USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, USER_STATE(0x1000)));
	assert_moments(0x1000, 0);
	assert_int_equal(decoder.n_mixed_registers, 1);
}

static void a_user_event_whose_interrupt_came_in_the_kernel_has_no_kernel_frames_or_registers(void **state)
{
	add_precise(PRECISE_PMU_IBS, PERF_SAMPLE_CALLCHAIN);
	feed(EXACT_USER_SAMPLE(LEADER, 0x1000, IDS(PID, PID), 1, 4, PERF_CONTEXT_KERNEL, 0xffffffff81000000,
			       PERF_CONTEXT_USER, 0x2000, USER_STATE(0x1000)));
	assert_moments(0, 0x1000);
	assert_int_equal(last.sample.kernel_chain.left, 0);
}

static void a_clock_has_no_skid_whatever_precision_it_is_asked_for(void **state)
{
	decoder_set_pmu(&decoder, PRECISE_PMU_LEGACY_PEBS);
	add_with_registers((struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE, .precise_ip = 3 });
	feed(USER_SAMPLE(LEADER, 0x2000, IDS(PID, PID), 1, USER_STATE(0x2000)));
	assert_moments(0x2000, 0);
}

static void a_cpus_model_tells_how_it_takes_precise_samples(void **state)
{
	assert_int_equal(precise_pmu_of("AuthenticAMD", 25, 1), PRECISE_PMU_IBS);
	assert_int_equal(precise_pmu_of("GenuineIntel", 6, 85), PRECISE_PMU_LEGACY_PEBS);  /* Skylake */
	assert_int_equal(precise_pmu_of("GenuineIntel", 6, 165), PRECISE_PMU_LEGACY_PEBS); /* Comet Lake */
	assert_int_equal(precise_pmu_of("GenuineIntel", 6, 106), PRECISE_PMU_OTHER);       /* Ice Lake */
	assert_int_equal(precise_pmu_of("GenuineIntel", 19, 1), PRECISE_PMU_OTHER);        /* Diamond Rapids */
}

#undef TEST
#define TEST(name) cmocka_unit_test_teardown(name, stop)

RUN_TESTS(TEST(a_multiplexed_group_is_scaled_by_its_share_since_the_last_sample),
	  TEST(a_multiplexed_counter_that_is_read_alone_is_scaled),
	  TEST(one_sample_does_not_stand_for_an_hour_off_the_pmu),
	  TEST(an_inherited_group_counts_for_each_thread_and_a_reused_id_starts_afresh),
	  TEST(a_loss_costs_each_thread_that_ran_its_growth_and_later_threads_nothing),
	  TEST(the_counters_after_a_branch_stack_are_stepped_over), TEST(vector_registers_are_stepped_over),
	  TEST(a_build_id_is_believed_where_perf_put_it_and_not_where_the_flag_leaked),
	  TEST(mixed_registers_get_the_interrupts_address_from_the_chain),
	  TEST(registers_that_are_all_the_events_are_left_alone),
	  TEST(mixed_registers_without_a_chain_are_dropped_until_the_kernel_shows_that_it_does_not_mix),
	  TEST(a_user_event_whose_interrupt_came_in_the_kernel_has_no_kernel_frames_or_registers),
	  TEST(a_clock_has_no_skid_whatever_precision_it_is_asked_for),
	  TEST(a_cpus_model_tells_how_it_takes_precise_samples));
