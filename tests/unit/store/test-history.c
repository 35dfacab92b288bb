#include "daemon/pipeline/recorder.h"
#include "daemon/query/query.h"
#include "tests/unit/support/sim.h"
#include "tests/unit/support/test.h"

#define PID 100
#define BUDGET (2 * MIB)

static struct sim *sim;
static struct recorder recorder;
static struct live_memory memory;
static struct profile profile;
static const struct event_roster events = { .all = { { { .name = "cycles", .frequency = 99 } }, 1 } };

static int start(void **state)
{
	sim = sim_new(64);
	recorder_init(&recorder, (struct model){ sim->catalog, sim->machine, &memory },
		      (struct recorder_settings){
			      .begin_ns = sim->now_ns, .history_bytes = BUDGET, .waiting_bytes = 16 * MIB });
	sim_exec(sim, PID, "app");
	sim_mmap(sim, PID, 0, UINT32_MAX, "/app");
	return 0;
}

static int stop(void **state)
{
	profile_done(&profile);
	recorder_done(&recorder);
	sim_free(sim);
	return 0;
}

static void put(struct record record)
{
	struct record_sink sink = recorder_sink(&recorder);

	record.time_ns = ++sim->now_ns;
	record_sink_put(&sink, &record);
}

static void put_sample(uint32_t pid, uint16_t cpu, uint64_t ip, uint64_t weight)
{
	static const char stack[60000];
	struct sample_weight weights[] = { { 0, weight } };

	put((struct record){
		.pid = pid,
		.tid = pid,
		.sample = { .cpu = cpu,
			    .ip = ip,
			    .stack = cursor_over(stack, sizeof(stack)),
			    .weights = cursor_over(weights, sizeof(weights)) },
	});
}

static void load_app(void)
{
	put_sample(PID, 0, 0x1234, 5);
	sim_answer_opens(sim, 0);
	recorder_retry(&recorder, 0);
	sim_answer_load(sim, 1);
	recorder_retry(&recorder, 0);
}

static int list_holders(const void *machine, uint32_t pid, uint64_t since_ns, uint64_t until_ns,
			struct ancestor_vec *out)
{
	return machine_list_holders(machine, pid, since_ns, until_ns, out);
}

/* The total weight. */
static uint64_t query(struct filter filter, uint64_t span_s)
{
	struct query query = { .filter = filter,
			       .detail = DETAIL_THREADS,
			       .events = &events,
			       .history = &recorder.history,
			       .holders = { list_holders, sim->machine },
			       .now_ns = sim->now_ns };
	struct complaint why;
	uint64_t weight = 0;

	profile_done(&profile);
	query.filter.since = (struct moment){ MOMENT_AGO, span_s * NS_PER_S };
	assert_ok(query_profile(&query, &profile, &why));
	VEC_FOREACH(stack, &profile.stacks)
		weight += stack->weight;
	return weight;
}

static const char *first_leaf(void)
{
	return profile_string(&profile,
			      profile.functions.items[profile_function_at(&profile, &profile.stacks.items[0], 0)].name);
}

static void a_sample_waits_for_its_image_and_is_named_later(void **state)
{
	load_app();
	assert_int_equal(recorder.n_waiting, 0);
	assert_int_equal(query((struct filter){}, 10), 5);
	assert_string_equal(first_leaf(), "app+0x1234");

	jobs_request_names(&sim->catalog->jobs);
	sim_answer_names(sim);
	query((struct filter){}, 10);
	assert_string_equal(first_leaf(), "f12");
}

static void the_waiting_queue_is_bounded_and_loses_nothing(void **state)
{
	for (int i = 0; i < 1000; i++)
		put_sample(PID, 0, 0x1234, 1);
	assert_in_range(recorder.n_waiting, 100, 300);
	recorder_retry(&recorder, FOREVER_NS);
	assert_int_equal(query((struct filter){}, 10), 1000);
	assert_int_equal(history_totals(&recorder.history, ALL_EVENTS).truncated, 1000);
}

static void samples_are_weighted_by_their_period(void **state)
{
	load_app();
	put_sample(PID, 0, 0x1234, 995);
	assert_int_equal(query((struct filter){}, 10), 1000);
	assert_int_equal(profile.stacks.items[0].samples, 2);
	assert_int_equal(profile.period, 500);
}

static void filters_select_by_what_was_so_at_the_time(void **state)
{
	struct filter on_cpu_3 = { .has_cpus = true };

	load_app();
	sim_fork(sim, PID, PID, 200, 200);
	sim_fork(sim, 200, 200, 300, 300);
	sim_exit(sim, 200, 200);
	put_sample(300, 3, 0x1234, 20);
	sim_rename(sim, 300, 300, "a-name-that-the");
	put_sample(300, 0, 0x1234, 100);
	cpuset_add(&on_cpu_3.cpus, 3);

	assert_int_equal(query((struct filter){ .pids = { { PID }, 1 } }, 10), 5);
	assert_int_equal(query((struct filter){ .pids = { { PID }, 1 }, .children = true }, 10), 125);
	assert_int_equal(query((struct filter){ .tids = { { 300 }, 1 } }, 10), 120);
	assert_int_equal(query((struct filter){ .comm = "app" }, 10), 25);
	assert_int_equal(query((struct filter){ .comm = "ap" }, 10), 0);
	assert_int_equal(query((struct filter){ .comm = "a-name-that-the-kernel-cut" }, 10), 100);
	assert_int_equal(query(on_cpu_3, 10), 20);
}

static void five_minutes_are_kept_and_older_samples_freed(void **state)
{
	size_t bytes_at_ten_minutes = 0;

	load_app();
	for (int second = 1; second <= 3600; second++) {
		sim->now_ns += NS_PER_S;
		put_sample(PID, 0, 0x1234, 1);
		put((struct record){ .type = RECORD_LOST, .n_samples = 2 });
		history_expire(&recorder.history, sim->now_ns - 300 * NS_PER_S);
		if (second == 600)
			bytes_at_ten_minutes = history_bytes(&recorder.history);
	}
	assert_int_equal(history_bytes(&recorder.history), bytes_at_ten_minutes);
	assert_int_equal(query((struct filter){}, 300), 301);
	assert_int_equal(profile.stacks.n, 1);
	assert_int_equal(query((struct filter){}, 10), 11);
	assert_int_equal(profile.samples_lost, 22);
	assert_int_equal(history_totals(&recorder.history, ALL_EVENTS).lost, 7200);
}

static void over_its_budget_history_shortens_and_says_so(void **state)
{
	uint64_t weight;

	load_app();
	for (uint64_t i = 0; i < 200000; i++) {
		sim->now_ns += NS_PER_MS;
		put_sample(PID, 0, i, 1);
	}
	assert_true(history_bytes(&recorder.history) < BUDGET + BUDGET / 8);
	weight = query((struct filter){}, 300);
	assert_in_range(weight, 10000, 100000);
	assert_in_range(profile.coverage.duration_ns / NS_PER_MS, weight - 2, weight + 2);
}

static void to_save_memory_only_what_is_stored_is_dropped(void **state)
{
	uint64_t begin_at;

	load_app();
	begin_at = timebase_at(&recorder.history.timebase, sim->now_ns);
	for (uint64_t i = 0; i < 200; i++) {
		sim->now_ns += NS_PER_S;
		put_sample(PID, 0, i, 1);
	}
	history_drop_stored(&recorder.history, begin_at + 100 * NS_PER_S, history_bytes(&recorder.history));
	assert_int_equal(query((struct filter){}, 300), 205);
	history_drop_stored(&recorder.history, begin_at + 100 * NS_PER_S, 0);
	assert_in_range(query((struct filter){}, 300), 100, 130);
}

static void idle_is_left_out(void **state)
{
	put((struct record){ .pid = 0, .sample = { .in_kernel = true } });
	assert_int_equal(history_totals(&recorder.history, ALL_EVENTS).samples, 0);
}

static void a_reused_pid_does_not_inherit_old_children(void **state)
{
	struct filter family = { .pids = { { 200 }, 1 }, .children = true };

	load_app();
	sim_fork(sim, PID, PID, 200, 200);
	sim_fork(sim, 200, 200, 300, 300);
	sim_exit(sim, 200, 200);
	sim->now_ns += 60 * NS_PER_S;
	put_sample(300, 0, 0x1234, 1);
	assert_int_equal(query(family, 10), 1);

	sim_fork(sim, PID, PID, 200, 200);
	sim_fork(sim, 200, 200, 400, 400);
	put_sample(400, 0, 0x1234, 20);
	assert_int_equal(query(family, 10), 20);
	assert_int_equal(query(family, 300), 21);
}

static void code_that_no_map_covers_has_proc_read_again(void **state)
{
	put_sample(PID, 0, UINT64_C(0x500001000), 1);
	machine_sweep(sim->machine, sim->now_ns);
	sim_snapshot(sim, PID, 1, 0, "app", "500000000-500002000 r-xp 00000000 fd:01 1 /moved\n");
	assert_string_equal(sim_code_at(sim, PID, UINT64_C(0x500001000), sim->now_ns), "/moved+1000");
}

static void a_timeline_of_a_century_is_laid_out_by_bucket(void **state)
{
	const uint64_t century_ns = NS_PER_S * 86400 * 36500;
	struct query asked = { .n_buckets_max = 10, .events = &events, .history = &recorder.history };
	uint64_t recorded_ns = 0, n_samples = 0;
	clock_t started = clock();
	json_t *answer, *bucket;
	struct complaint why;
	size_t i;

	load_app();
	sim->now_ns += century_ns;
	put_sample(PID, 0, 0x1234, 5);
	asked.now_ns = recorder.history.begin_at + century_ns + NS_PER_S;
	assert_ok(query_timeline(&asked, &answer, &why));
	json_array_foreach(json_object_get(answer, "buckets"), i, bucket) {
		recorded_ns += (uint64_t)json_integer_value(json_object_get(bucket, "recorded_ns"));
		n_samples += (uint64_t)json_integer_value(json_object_get(bucket, "samples"));
	}
	json_decref(answer);
	assert_int_equal(recorded_ns, century_ns + NS_PER_S);
	assert_int_equal(n_samples, 2);
	assert_in_range(clock() - started, 0, CLOCKS_PER_SEC);
}

static void an_answer_of_too_many_frames_is_refused_before_any_is_spelled_out(void **state)
{
	static struct stack stack = { .depth = STACK_DEPTH_MAX };
	struct image *image = must(image_new(IMAGE_UNREAD, "/deep"));
	struct sample_weight weight = { 0, 1 };
	struct record record = { .time_ns = ++sim->now_ns, .sample.weights = cursor_over(&weight, sizeof(weight)) };
	struct task task = task_of_sample(&record, NULL, NULL);
	struct query query = {
		.span_ns = NS_PER_S, .events = &events, .history = &recorder.history, .now_ns = sim->now_ns
	};
	struct complaint why;

	recorder.history.max_bytes = 100 * MIB;
	ARRAY_FOREACH(frame, stack.frames)
		*frame = image_frame(image, 1);
	for (uint32_t leaf = 1; leaf <= 17000; leaf++) {
		stack.frames[0] = image_frame(image, leaf);
		history_add(&recorder.history, &record, &task, &stack);
	}
	image_unref(image);
	assert_int_equal(query_profile(&query, &profile, &why), -E2BIG);
	assert_int_equal(profile.stack_frames.n, 0);
	assert_in_range(profile.stacks.n, 16000, 16384);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(a_sample_waits_for_its_image_and_is_named_later), TEST(the_waiting_queue_is_bounded_and_loses_nothing),
	  TEST(samples_are_weighted_by_their_period), TEST(filters_select_by_what_was_so_at_the_time),
	  TEST(five_minutes_are_kept_and_older_samples_freed), TEST(over_its_budget_history_shortens_and_says_so),
	  TEST(a_reused_pid_does_not_inherit_old_children), TEST(code_that_no_map_covers_has_proc_read_again),
	  TEST(to_save_memory_only_what_is_stored_is_dropped), TEST(idle_is_left_out),
	  TEST(a_timeline_of_a_century_is_laid_out_by_bucket),
	  TEST(an_answer_of_too_many_frames_is_refused_before_any_is_spelled_out));
