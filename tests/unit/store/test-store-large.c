/* Blocks that are large enough for other threads to decode, in several epochs, compared with a plain list. */

#include "tests/unit/support/store-test.h"

#define N_RUNS 4
#define MINUTES_PER_RUN 12
#define SAMPLES_PER_SECOND 100
#define N_FUNCTIONS 14
#define N_PROCESSES 6
#define RENAMED_RUN 2
#define SINCE_S 20 /* within the first block */

struct taken {
	uint64_t second; /* from FIRST_WALL_S */
	char initial;    /* of its functions' names */
	struct made_sample sample;
};

DEFINE_VEC(taken_vec, struct taken);

static struct taken_vec taken;

static bool is_server(uint32_t pid)
{
	return pid % 3 == 0;
}

/* The same addresses have other names in one run, which a stack's digest must tell apart. */
static void name_functions(char initial)
{
	for (uint32_t i = 1; i <= N_FUNCTIONS; i++) {
		char name[] = { initial, (char)('a' + i), '\0' };
		struct frame frame = image_frame(station->image, i << 8);

		*frame_site(frame) = (struct site){ i << 8, .name = image_add_text(station->image, name) };
	}
}

static void take_sample(unsigned short seed[3], char initial)
{
	uint32_t pid = PID + random_below(seed, N_PROCESSES);
	struct made_sample sample = { pid, .cpu = (uint16_t)random_below(seed, 4) };

	sample.weights[0] = is_server(pid) ? 1 + random_below(seed, 1000) : SAMPLE_NS;
	ARRAY_FOREACH(address, sample.addresses)
		*address = (1 + random_below(seed, random_below(seed, 2) ? 2 : N_FUNCTIONS)) << 8;
	station_sample(station, sample);
	assert_ok(
		taken_vec_push(&taken, (struct taken){ station->wall_ns / NS_PER_S - FIRST_WALL_S, initial, sample }));
}

static int live(void **state)
{
	unsigned short seed[3] = { 1 };

	start(state);
	for (unsigned i = 0; i < N_RUNS; i++) {
		station_start(station);
		name_functions(i == RENAMED_RUN ? 'g' : 'f');
		for (uint32_t pid = PID; pid < PID + N_PROCESSES; pid++)
			station_spawn(station, 1, pid, is_server(pid) ? "server" : "worker", 1000);
		for (unsigned second = 0; second < 60 * MINUTES_PER_RUN; second++) {
			for (unsigned n = 0; n < SAMPLES_PER_SECOND; n++)
				take_sample(seed, i == RENAMED_RUN ? 'g' : 'f');
			station_wait(station, 1);
		}
		station_stop(station);
	}
	station_start(station);
	station_wait(station, 600);
	assert_true(SQL_GET(&station->writer.store, "SELECT count(*) FROM counts WHERE length(stacks) > 8192") >=
		    2 * N_RUNS);
	return 0;
}

static int forget(void **state)
{
	taken_vec_done(&taken);
	return stop(state);
}

static bool is_selected(const struct filter *filter, const struct made_sample *sample)
{
	bool is_in_focus = !*filter->focus;

	ARRAY_FOREACH(address, sample->addresses)
		is_in_focus |= *address == 2 << 8;
	return is_in_focus && (!filter->has_cpus || cpuset_has(&filter->cpus, sample->cpu)) &&
	       (filter->pids.n == 0 || sample->pid != PID + 1);
}

/* Both change if any weight is under the wrong stack, program, bucket or process. */
struct fingerprints {
	uint64_t of_stacks, of_processes;
};

static struct fingerprints of_samples(const struct filter *filter, uint64_t lost_begin_s, uint64_t lost_end_s)
{
	struct fingerprints prints = {};

	VEC_FOREACH(each, &taken) {
		uint64_t print = is_server(each->sample.pid), bucket = 0;

		if (each->second < SINCE_S || !is_selected(filter, &each->sample) ||
		    (each->second >= lost_begin_s && each->second < lost_end_s))
			continue;
		ARRAY_FOREACH(address, each->sample.addresses)
			print = mix(mix(print, (uint64_t)each->initial), 'a' + (*address >> 8));
		if (profile->buckets.n > 0)
			bucket = ((FIRST_WALL_S + each->second) * NS_PER_S - profile->buckets.items->begin_wall_ns) /
				 profile->bucket_ns;
		prints.of_stacks += mix(print, 1) * (bucket + 1) * each->sample.weights[0];
		prints.of_processes += each->sample.pid * each->sample.weights[0];
	}
	return prints;
}

static struct fingerprints of_answer(void)
{
	struct fingerprints prints = {};

	VEC_FOREACH(stack, &profile->stacks) {
		uint64_t print =
			streq(profile_string(profile, profile->tasks.items[stack->task].process_name), "server");

		for (uint32_t level = stack->depth; level > 0; level--) {
			const char *name = profile_string(
				profile, profile->functions.items[profile_function_at(profile, stack, level - 1)].name);

			print = mix(mix(print, (uint64_t)name[0]), (uint64_t)name[1]);
		}
		if (profile->buckets.n == 0)
			prints.of_stacks += mix(print, 1) * stack->weight;
		COUNT_FOREACH(count, profile, stack)
			prints.of_stacks += mix(print, 1) * (count->bucket + 1) * count->weight;
	}
	VEC_FOREACH(total, &profile->task_totals)
		prints.of_processes += profile->tasks.items[total->task].pid * total->weight;
	return prints;
}

static void check_each_question(uint64_t lost_begin_s, uint64_t lost_end_s)
{
	for (unsigned kind = 0; kind < 16; kind++) {
		struct query query = station_query(station, wall_time(SINCE_S), NULL);
		struct fingerprints expected;

		print_message("# Question %u\n", kind);
		query.is_brief = true;
		query.has_buckets = kind & 1;
		query.filter.has_cpus = kind & 2;
		for (unsigned cpu = 1; cpu < 4; cpu++)
			cpuset_add(&query.filter.cpus, cpu);
		STRING_SET(query.filter.focus, kind & 4 ? "^.c$" : "");
		if (kind & 8)
			query.filter.pids = (struct id_list){ { PID, PID + 2, PID + 3, PID + 4, PID + 5 }, 5 };
		assert_true(station_ask(station, &query) > taken.n / 5);
		assert_true(profile->task_totals.n > 0);
		expected = of_samples(&query.filter, lost_begin_s, lost_end_s);
		assert_int_equal(of_answer().of_stacks, expected.of_stacks);
		assert_int_equal(of_answer().of_processes, expected.of_processes);
	}
}

static void each_way_through_the_blocks_counts_the_same(void **state)
{
	check_each_question(0, 0);
}

static void a_damaged_block_costs_none_of_those_that_are_decoded_beside_it(void **state)
{
	struct sql *store = &station->writer.store;
	uint64_t begin_ns = (uint64_t)SQL_GET(store, "SELECT begin_ns FROM blocks ORDER BY begin_ns LIMIT 1 OFFSET 7");
	uint64_t end_ns = (uint64_t)SQL_GET(store, "SELECT end_ns FROM blocks WHERE begin_ns = ?", SQL_INT(begin_ns));

	SQL_RUN(store,
		"UPDATE counts SET stacks = CAST(substr(stacks, 1, length(stacks) - 4) || 'junk' AS BLOB) "
		"WHERE begin_ns = (SELECT counts_key FROM blocks WHERE begin_ns = ?) AND length(stacks) > 8192",
		SQL_INT(begin_ns));
	assert_int_equal(sqlite3_changes(store->db), 1);
	check_each_question(begin_ns / NS_PER_S - FIRST_WALL_S, end_ns / NS_PER_S - FIRST_WALL_S);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, live, forget)

RUN_TESTS(TEST(each_way_through_the_blocks_counts_the_same),
	  TEST(a_damaged_block_costs_none_of_those_that_are_decoded_beside_it));
