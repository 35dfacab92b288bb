/* Made-up visits through the real wait table, history and store, against a list of who waited in each second. */

#include "tests/unit/support/station.h"
#include "tests/unit/support/test.h"

#define PID 100
#define N_THREADS 12
#define WAIT_EVENT 1
#define SECONDS_MAX 1500

static const struct {
	const char *function;
	enum wait_reason reason;
} places[] = {
	{ "pipe_read", WAIT_PIPE }, { "do_wait", WAIT_CHILD }, { "ep_poll", WAIT_IDLE }, { "frobnicate", WAIT_OTHER }
};

struct thread_truth {
	enum thread_state state; /* as last found */
	uint32_t place, n_switches;
};

static struct station *station;
static unsigned short seed[3];
static struct thread_truth threads[N_THREADS];
static uint8_t reasons[SECONDS_MAX][N_THREADS]; /* by second since the first */
static uint64_t n_found[SECONDS_MAX];

static void put(struct record record)
{
	recorder_take(&station->bed.pipeline.recorder, &record);
}

static void report(uint32_t index, bool is_copy)
{
	const struct thread_truth *thread = &threads[index];
	const char *function = places[thread->place].function;
	struct record record = { .type = is_copy ? RECORD_WAIT : RECORD_SAME_WAIT,
				 .time_ns = ++station->sim->now_ns,
				 .pid = PID,
				 .tid = PID + index };

	record.finding = (struct wait_finding){ .state = thread->state,
						.flags = COPY_HAS_NAMES | COPY_LACKS_STACK,
						.n_switches = thread->n_switches };
	record.sample = (struct sample){ .in_kernel = true,
					 .is_off_cpu = true,
					 .kernel_chain_cut = true,
					 .kernel_names = cursor_over(function, strlen(function) + 1) };
	put(record);
}

/* The first threads hardly ever move. */
static void visit_thread(uint32_t index)
{
	struct thread_truth *thread = &threads[index];

	if (thread->state != THREAD_RUNNING && random_below(seed, index < N_THREADS / 2 ? 200 : 3) != 0) {
		if (random_below(seed, 300) == 0)
			thread->state = THREAD_THROTTLED;
		report(index, false);
		return;
	}
	*thread = (struct thread_truth){ (enum thread_state[]){ THREAD_RUNNING, THREAD_RUNNABLE, THREAD_ASLEEP,
								THREAD_ASLEEP }[random_below(seed, 4)],
					 random_below(seed, ARRAY_SIZE(places)), thread->n_switches + 1 };
	if (thread->state != THREAD_RUNNING)
		report(index, true);
}

static void live_second(uint32_t second, uint32_t n_parts)
{
	struct thread_visit visit = { station->monotonic_ns, NS_PER_S, n_parts, second % MAX(n_parts, 1), WAIT_EVENT };

	n_found[second] = 0;
	for (uint32_t i = 0; i < N_THREADS; i++) {
		if (visit_part_has(visit.n_parts, visit.part, PID + i)) {
			visit_thread(i);
			n_found[second] += threads[i].state != THREAD_RUNNING;
		}
		reasons[second][i] = threads[i].state == THREAD_RUNNING
					     ? WAIT_NONE
					     : reason_in_state(threads[i].state, places[threads[i].place].reason);
	}
	put((struct record){ .type = RECORD_VISIT, .time_ns = ++station->sim->now_ns, .visit = visit });
	station_sample(station, (struct made_sample){ PID, .addresses = { 0x100 } });
	station_wait(station, 1);
}

static void start_run(void)
{
	station_start(station);
	station_spawn(station, 1, PID, "app", 1000);
	for (uint32_t i = 1; i < N_THREADS; i++)
		sim_fork(station->sim, PID, PID, PID, PID + i);
	memset(threads, 0, sizeof(threads));
}

static void check_timeline(const struct query *query, uint64_t first, const uint64_t *counts)
{
	_cleanup_(json_decrefp) json_t *timeline = NULL;
	uint64_t width_s;
	const json_t *bucket;
	size_t index;

	assert_ok(query_timeline(query, &timeline, &(struct complaint){}));
	width_s = json_unsigned_at(timeline, "bucket_ns") / NS_PER_S;
	json_array_foreach(json_object_get(timeline, "buckets"), index, bucket) {
		uint64_t begin = first / width_s * width_s + index * width_s, expected = 0;

		for (uint64_t second = begin; second < MIN(begin + width_s, SECONDS_MAX); second++)
			expected += counts[second];
		assert_int_equal(json_unsigned_at(bucket, "samples"), expected);
	}
}

static void check_question(uint32_t n_seconds, bool are_threads_merged)
{
	uint32_t from = random_below(seed, n_seconds), to = from + 1 + random_below(seed, n_seconds - from);
	struct query query = station_query(station, wall_time(from), wall_time(to));
	uint64_t expected[N_WAIT_REASONS] = {}, found[N_WAIT_REASONS] = {}, counts[SECONDS_MAX] = {}, first, end,
		 n_taken = 0;
	uint32_t only_tid = !are_threads_merged && random_below(seed, 3) == 0 ? PID + random_below(seed, N_THREADS) : 0;
	bool is_wall = random_below(seed, 3) == 0;
	const struct profile *profile = &station->profile;

	STRING_SET(query.filter.event, is_wall ? WALL_EVENT_NAME : WAIT_EVENT_NAME);
	query.filter.waits = random_below(seed, 2) ? WAITS_ALL & ~WAITS_BY_CHOICE : 0;
	query.filter.tids = (struct id_list){ { only_tid }, only_tid != 0 };
	query.detail = (enum detail)random_below(seed, 3);
	query.has_no_stacks = random_below(seed, 4) == 0;
	station_ask(station, &query);

	first = profile->coverage.begin_wall_ns / NS_PER_S - FIRST_WALL_S;
	end = MIN(howmany(profile->coverage.end_wall_ns, NS_PER_S) - FIRST_WALL_S, n_seconds);
	assert_true(first <= from && end >= to);
	for (uint64_t second = first; second < end; second++) {
		bool has_sample = is_wall && (only_tid == 0 || only_tid == PID);

		expected[WAIT_NONE] += has_sample * SAMPLE_NS;
		counts[second] += has_sample;
		n_taken += n_found[second] + is_wall;
		for (uint32_t i = 0; i < N_THREADS; i++) {
			enum wait_reason reason = reasons[second][i];

			if (reason == WAIT_NONE || (only_tid != 0 && only_tid != PID + i) ||
			    (query.filter.waits && reason == WAIT_IDLE))
				continue;
			expected[reason] += NS_PER_S;
			counts[second]++;
		}
	}
	VEC_FOREACH(stack, query.has_no_stacks ? &profile->task_totals : &profile->stacks) {
		enum wait_reason reason = profile_task_reason(profile, &profile->tasks.items[stack->task]);

		found[reason] += stack->weight;
		if (reason != WAIT_NONE && !query.has_no_stacks)
			assert_contains(profile_name_at(profile, stack, 0), wait_reason_name(reason));
	}
	assert_memory_equal(found, expected, sizeof(found));
	assert_int_equal(profile->samples_taken, n_taken);
	assert_int_equal(profile->samples_lost, 0);
	check_timeline(&query, first, counts);
}

static void create_station(uint16_t life)
{
	memcpy(seed, (unsigned short[]){ life, 0, 0 }, sizeof(seed));
	station = station_new();
	station->events.all.events[station->events.all.n++] = (struct event_spec){
		.name = WAIT_EVENT_NAME, .frequency = 1, .leader = WAIT_EVENT, .measure = MEASURE_WAIT_TIME
	};
}

static void waits_are_conserved_through_parts_storing_coarsening_and_a_restart(void **state)
{
	for (uint16_t life = 1; life <= FEWER_IF_SANITIZED(6, 2); life++) {
		uint32_t n_seconds, n_parts = 1;

		print_message("# Seed %u\n", life);
		create_station(life);
		n_seconds = 600 + random_below(seed, SECONDS_MAX - 600);
		assert(n_seconds > 0);
		start_run();
		for (uint32_t second = 0; second < n_seconds; second++) {
			if (second > 0 && random_below(seed, 50) == 0)
				n_parts = (uint32_t[]){ 1, 1, 2, 4, 0 }[random_below(seed, 5)];
			live_second(second, n_parts);
			if (random_below(seed, 40) == 0)
				check_question(second + 1, false);
		}
		station_stop(station);
		start_run();
		for (int day = 0; day < 2; day++) {
			for (int i = 0; i < 20; i++)
				check_question(n_seconds, day > 0);
			station_wait(station, day == 0 ? DAY_S + 900 : 0);
		}
		station_free(station);
	}
}

static void a_thread_that_sleeps_on_has_one_row_in_each_segment(void **state)
{
	create_station(1);
	start_run();
	for (uint32_t second = 0; second < 120; second++) {
		threads[0] = (struct thread_truth){ .state = THREAD_ASLEEP };
		report(0, second == 0);
		put((struct record){ .type = RECORD_VISIT,
				     .time_ns = ++station->sim->now_ns,
				     .visit = { station->monotonic_ns, NS_PER_S, 1, 0, WAIT_EVENT } });
		station_wait(station, 1);
	}
	assert_int_equal(station->history->segments.n, 4);
	VEC_FOREACH(segment, &station->history->segments) {
		assert_int_equal(segment->rows.n, 1);
		assert_int_equal(segment->rows.items[0].n_repeats, 29);
	}
	station_free(station);
}

static void a_long_silence_of_the_visitor_counts_as_lost(void **state)
{
	struct query query;

	create_station(1);
	start_run();
	threads[0] = (struct thread_truth){ .state = THREAD_ASLEEP };
	for (int i = 0; i < 3; i++) {
		report(0, i == 0);
		put((struct record){ .type = RECORD_VISIT,
				     .time_ns = ++station->sim->now_ns,
				     .visit = { station->monotonic_ns, NS_PER_S, 1, 0, WAIT_EVENT } });
		station_wait(station, (uint64_t[]){ 3, 11, 1 }[i]);
	}
	query = station_query(station, NULL, NULL);
	STRING_SET(query.filter.event, WAIT_EVENT_NAME);
	assert_int_equal(station_ask(station, &query), 5);
	assert_int_equal(station->profile.samples_taken, 3);
	assert_int_equal(station->profile.samples_throttled, 2);
	assert_int_equal(station->profile.samples_lost, 10);
	station_free(station);
}

static void a_second_that_a_new_visitor_visits_again_counts_once(void **state)
{
	struct query query;

	create_station(1);
	start_run();
	threads[0] = (struct thread_truth){ .state = THREAD_ASLEEP };
	for (int i = 0; i < 2; i++) {
		report(0, true);
		put((struct record){ .type = RECORD_VISIT,
				     .time_ns = ++station->sim->now_ns,
				     .visit = { station->monotonic_ns, NS_PER_S, 1, 0, WAIT_EVENT } });
	}
	station_wait(station, 1);
	query = station_query(station, NULL, NULL);
	STRING_SET(query.filter.event, WAIT_EVENT_NAME);
	assert_int_equal(station_ask(station, &query), 1);
	station_free(station);
}

RUN_TESTS(TEST(a_second_that_a_new_visitor_visits_again_counts_once),
	  TEST(waits_are_conserved_through_parts_storing_coarsening_and_a_restart),
	  TEST(a_thread_that_sleeps_on_has_one_row_in_each_segment),
	  TEST(a_long_silence_of_the_visitor_counts_as_lost));
