/* The order of a pass, and when passes come. */

#include "tests/unit/support/test.h"
#include "tests/unit/support/testbed.h"

#define PID 100

static struct testbed bed;
static struct source_kind source_scripted;

/* What the source has for the next pass. */
static struct record side_band[4], samples[4];
static size_t n_side_band, n_samples;
static unsigned n_passes, n_resumes;
static enum pace pace;
static void (*before_samples)(void);

static size_t read_side_band(struct source *source, uint64_t until_ns)
{
	for (size_t i = 0; i < n_side_band; i++)
		record_sink_put(&source->sink, &side_band[i]);
	return TAKE(n_side_band, 0);
}

static void read_samples(struct source *source, uint64_t until_ns)
{
	if (before_samples)
		before_samples();
	for (size_t i = 0; i < n_samples; i++)
		record_sink_put(&source->sink, &samples[i]);
	n_samples = 0;
	n_passes++;
}

static bool change_pace(struct source *source, enum pace next)
{
	pace = next;
	return true;
}

static void resume(struct source *source)
{
	n_resumes++;
}

static int open_scripted(struct pipeline *pipeline)
{
	source_attach(must(malloc(sizeof(struct source))), &source_scripted, pipeline);
	return EXIT_SUCCESS;
}

static int start(void **state)
{
	source_scripted = source_made;
	source_scripted.open = open_scripted;
	source_scripted.read_side_band = read_side_band;
	source_scripted.read_samples = read_samples;
	source_scripted.change_pace = change_pace;
	source_scripted.resume = resume;
	testbed_init(&bed, 100 * NS_PER_S, FIRST_WALL_S * NS_PER_S);
	return testbed_start(&bed, testbed_config(), (const struct source_kind *[]){ &source_scripted, NULL });
}

static int stop(void **state)
{
	before_samples = NULL;
	testbed_done(&bed);
	return 0;
}

static void script(struct record record)
{
	fake_clock_advance(&bed.loop.clock, NS_PER_US);
	record.time_ns = bed.loop.clock.monotonic_ns;
	record.pid = PID;
	record.tid = PID;
	if (record.type == RECORD_SAMPLE)
		samples[n_samples++] = record;
	else
		side_band[n_side_band++] = record;
}

static void script_sample(void)
{
	static const struct sample_weight weight = { 0, 1 };

	script((struct record){ .sample = { .ip = 0x1100, .weights = cursor_over(&weight, sizeof(weight)) } });
}

static void script_short_life(void)
{
	script((struct record){ .type = RECORD_EXEC, .name = "brief" });
	script((struct record){ .type = RECORD_MAP, .map = { .end = MIB, .path = "/bin/brief" } });
	script_sample();
	script((struct record){ .type = RECORD_EXIT });
}

static void assert_only_sample(const char *function)
{
	_cleanup_(profile_done) struct profile profile = testbed_ask(&bed, NULL, "");

	assert_int_equal(profile_sum(&profile).samples, 1);
	assert_string_equal(profile_string(&profile, profile.tasks.items->process_name), "brief");
	assert_string_equal(profile_name_at(&profile, profile.stacks.items, 0), function);
}

static void a_process_that_lives_between_two_passes_is_named(void **state)
{
	testbed_run_for(&bed, NS_PER_S);
	script_short_life();
	pass_run(&bed.pipeline);
	assert_only_sample("f11");
}

static void a_waiting_sample_keeps_its_process_through_the_chores(void **state)
{
	bed.silent_helpers = 1U << HELPER_LOADER;
	script_short_life();
	testbed_run_for(&bed, 4 * NS_PER_S);
	assert_int_equal(bed.pipeline.recorder.n_waiting, 1);
	bed.silent_helpers = 0;
	assert_only_sample("f11");
}

static void sample_new_address(void)
{
	script_sample();
	samples[0].sample.ip = 0x1100 + n_passes;
	samples[0].time_ns -= NS_PER_US;
}

static struct dso *dso_of_program(void)
{
	struct code_file *file;

	TAILQ_FOREACH(file, &bed.pipeline.model.catalog->files.held, by_use)
		if (file->dso && file->dso->image->kind == IMAGE_ELF)
			return file->dso;
	return NULL;
}

static void an_image_that_is_filling_up_is_renewed_although_each_pass_brings_it_a_new_site(void **state)
{
	_cleanup_(profile_done) struct profile profile = {};
	struct dso *first;

	script((struct record){ .type = RECORD_EXEC, .name = "busy" });
	script((struct record){ .type = RECORD_MAP, .map = { .end = MIB, .path = "/bin/busy" } });
	before_samples = sample_new_address;
	testbed_run_for(&bed, 2 * NS_PER_S);
	first = must(dso_of_program());
	for (uint64_t i = 0; i < SITES_MAX / 2; i++)
		dso_frame(first, MIB + i);
	testbed_run_for(&bed, 15 * NS_PER_S);
	assert_true(must(dso_of_program())->image->sites.n < 1000);

	profile = testbed_ask(&bed, NULL, "");
	assert_true(profile_sum(&profile).samples > 15);
	VEC_FOREACH(stack, &profile.stacks)
		assert_true(startswith(profile_name_at(&profile, stack, 0), "f1"));
}

static void a_sample_that_waits_too_long_is_recorded_as_it_is(void **state)
{
	bed.silent_helpers = 1U << HELPER_LOADER;
	script_short_life();
	testbed_run_for(&bed, 6 * NS_PER_S);
	assert_int_equal(bed.pipeline.recorder.n_waiting, 0);
	assert_only_sample("brief+0x1100");
}

static void a_reading_of_proc_that_fails_lets_its_samples_go_on(void **state)
{
	testbed_settle(&bed);
	bed.silent_helpers = 1U << HELPER_OPENER;
	script_sample();
	pass_run(&bed.pipeline);
	assert_int_equal(bed.pipeline.recorder.n_waiting, 1);
	requests_advance(bed.helpers.requests, HELPER_OPENER, protocol_time_limit_ns(HELPER_OPENER), 0);
	testbed_settle(&bed);
	assert_int_equal(bed.pipeline.recorder.n_waiting, 0);
}

static void clients_wait_for_the_list_of_processes_but_not_for_ever(void **state)
{
	bed.silent_helpers = 1U << HELPER_OPENER;
	testbed_run_for(&bed, 1900 * NS_PER_MS);
	assert_false(bed.pipeline.is_ready);
	testbed_run_for(&bed, 200 * NS_PER_MS);
	assert_true(bed.pipeline.is_ready);
}

static void a_quiet_machine_gets_a_pass_in_two_seconds_until_a_source_wakes_it(void **state)
{
	testbed_run_for(&bed, 20 * NS_PER_S);
	n_passes = 0;
	testbed_run_for(&bed, 18 * NS_PER_S);
	assert_int_equal(n_passes, 10);
	assert_int_equal(pace, PACE_IDLE);

	script_short_life();
	n_passes = 0;
	beat_wake(&bed.pipeline);
	testbed_run_for(&bed, 80 * NS_PER_MS);
	assert_int_equal(pace, PACE_QUICK);
	assert_int_equal(n_passes, 1);
}

/* The passes in that time, on a machine that has two samples for each. */
static unsigned count_busy_passes(uint64_t span_ns)
{
	n_passes = 0;
	for (uint64_t ns = 0; ns < span_ns; ns += 10 * NS_PER_MS) {
		while (n_samples < 2)
			script_sample();
		testbed_run_for(&bed, 10 * NS_PER_MS);
	}
	return n_passes;
}

static void a_busy_machine_gets_the_quick_beat_only_while_something_is_urgent(void **state)
{
	count_busy_passes(5 * NS_PER_S);
	assert_int_equal(count_busy_passes(10 * SLOW_BEAT_NS), 10);
	assert_int_equal(pace, PACE_SLOW);

	while (count_busy_passes(10 * NS_PER_MS) == 0)
		continue;
	beat_hurry(&bed.pipeline, 5 * QUICK_BEAT_NS);
	assert_int_equal(count_busy_passes(5 * QUICK_BEAT_NS), 5);
	count_busy_passes(QUICK_BEAT_NS);
	assert_int_equal(pace, PACE_SLOW);
}

static void a_watermark_brings_a_pass_and_quickens_only_an_idle_beat(void **state)
{
	testbed_run_for(&bed, 20 * NS_PER_S);
	assert_int_equal(pace, PACE_IDLE);
	beat_note_watermark(&bed.pipeline);
	assert_int_equal(pace, PACE_QUICK);

	count_busy_passes(5 * NS_PER_S);
	beat_note_watermark(&bed.pipeline);
	assert_int_equal(count_busy_passes(10 * SLOW_BEAT_NS), 10 + 1);
	assert_int_equal(pace, PACE_SLOW);
}

static void the_sources_hear_of_a_suspend_once(void **state)
{
	testbed_run_for(&bed, NS_PER_S);
	n_resumes = 0;
	fake_clock_suspend(&bed.loop.clock, 3600 * NS_PER_S);
	testbed_run_for(&bed, 5 * NS_PER_S);
	assert_int_equal(n_resumes, 1);
}

static void over_the_memory_budget_idle_workers_go_and_the_status_says_so(void **state)
{
	_cleanup_(json_decrefp) json_t *status = json_object();

	capture_log();
	bed.helpers.usage.anonymous_bytes = 1024 * MIB;
	testbed_run_for(&bed, 100 * NS_PER_S);
	assert_in_range(bed.helpers.n_stops[HELPER_NAMER], 3, 4);
	assert_string_equal(strchr(captured_log, '\n'), "\n");
	assert_contains(captured_log, "profd uses 1024 MiB");
	pipeline_describe(&bed.pipeline, status);
	assert_true(json_is_true(json_object_get(status, "is_over_memory_budget")));
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(a_process_that_lives_between_two_passes_is_named),
	  TEST(a_waiting_sample_keeps_its_process_through_the_chores),
	  TEST(an_image_that_is_filling_up_is_renewed_although_each_pass_brings_it_a_new_site),
	  TEST(a_sample_that_waits_too_long_is_recorded_as_it_is),
	  TEST(a_reading_of_proc_that_fails_lets_its_samples_go_on),
	  TEST(clients_wait_for_the_list_of_processes_but_not_for_ever),
	  TEST(a_quiet_machine_gets_a_pass_in_two_seconds_until_a_source_wakes_it),
	  TEST(a_busy_machine_gets_the_quick_beat_only_while_something_is_urgent),
	  TEST(a_watermark_brings_a_pass_and_quickens_only_an_idle_beat), TEST(the_sources_hear_of_a_suspend_once),
	  TEST(over_the_memory_budget_idle_workers_go_and_the_status_says_so));
