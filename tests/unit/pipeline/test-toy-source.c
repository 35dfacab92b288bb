/* A second source beside the first, with nothing changed but the table. */

#include "tests/unit/support/scratch.h"
#include "tests/unit/support/testbed.h"

extern const struct source_kind source_toy;
extern uint64_t toy_cost_ns;

static struct testbed bed;
static struct writer writer;
static char directory[PATH_MAX];

/* The first source has a budget too, so that a test can see it left alone. */
static struct source_kind source_first;
static const struct source_kind *const table[] = { &source_first, &source_toy, NULL };

static int open_first(struct pipeline *pipeline)
{
	source_attach(must(malloc(sizeof(struct source))), &source_first, pipeline);
	return EXIT_SUCCESS;
}

static void start_run(uint64_t now_s)
{
	struct config *config = testbed_config();

	config->state_directory = must(strdup(directory));
	config->history_size = 100 * MIB;
	config->history_age_ns = 86400 * NS_PER_S;
	testbed_init(&bed, now_s * NS_PER_S, (FIRST_WALL_S + now_s) * NS_PER_S);
	bed.writer = &writer;
	assert_ok(testbed_start(&bed, config, table));
	testbed_spawn(&bed, 100, "/bin/app");
}

static int start(void **state)
{
	source_first = source_made;
	source_first.open = open_first;
	source_first.cpu_budget = source_toy.cpu_budget;
	source_first.slow_down = source_toy.slow_down;
	toy_cost_ns = 0;
	scratch_make(directory);
	start_run(100);
	return 0;
}

static int stop(void **state)
{
	testbed_done(&bed);
	scratch_remove(directory);
	return 0;
}

/* The first source takes 50 samples in each, and loses 1. */
static void run_seconds(unsigned n)
{
	struct sample_weight weight = { 0, 10 * NS_PER_MS };
	struct sample sample = { .ip = 0x1100, .weights = cursor_over(&weight, sizeof(weight)) };

	for (unsigned i = 0; i < 50 * n; i++) {
		testbed_put(&bed, (struct record){ .type = RECORD_SAMPLE, .pid = 100, .tid = 100, .sample = sample });
		if (i % 50 == 0)
			testbed_put(&bed, (struct record){ .type = RECORD_LOST, .n_samples = 1 });
		testbed_run_for(&bed, 20 * NS_PER_MS);
	}
}

static void its_samples_are_an_event_of_their_own_with_their_own_tallies(void **state)
{
	_cleanup_(profile_done) struct profile first = {}, toy = {};

	run_seconds(3);
	first = testbed_ask(&bed, NULL, "");
	assert_string_equal(profile_name_at(&first, first.stacks.items, 0), "f11");
	assert_int_equal(profile_sum(&first).samples, 150);
	assert_int_equal(first.samples_taken, 150);
	assert_int_equal(first.samples_lost, 3);
	assert_int_equal(first.measure, MEASURE_CPU_TIME);

	toy = testbed_ask(&bed, NULL, "toy");
	assert_string_equal(profile_name_at(&toy, toy.stacks.items, 0), "f22");
	assert_int_equal(profile_sum(&toy).samples, 300);
	assert_int_equal(toy.samples_taken, 300);
	assert_int_equal(toy.samples_lost, 0);
	assert_int_equal(toy.measure, MEASURE_COUNT);
}

static void its_samples_are_stored_and_do_not_count_as_the_first_sources(void **state)
{
	_cleanup_(profile_done) struct profile first = {}, toy = {};

	run_seconds(20);
	testbed_stop(&bed);
	testbed_done(&bed);
	start_run(200);
	testbed_settle(&bed);

	first = testbed_ask(&bed, NULL, "");
	assert_int_equal(first.samples_taken, 1000);
	assert_int_equal(first.samples_lost, 20);
	toy = testbed_ask(&bed, NULL, "toy");
	assert_string_equal(profile_name_at(&toy, toy.stacks.items, 0), "f22");
	assert_int_equal(profile_sum(&toy).samples, 2000);
	assert_int_equal(toy.samples_lost, 0);
}

static void its_cost_lowers_its_own_rate_and_not_the_first_sources(void **state)
{
	const struct source *first = TAILQ_FIRST(&bed.pipeline.sources), *toy = TAILQ_NEXT(first, entry);
	_cleanup_(profile_done) struct profile profile = {};

	/* That is 3% of a core, and both budgets are 1%. */
	toy_cost_ns = 300 * NS_PER_US;
	run_seconds(30);
	assert_int_equal(toy->governor.slowdown, 2);
	assert_int_equal(first->governor.slowdown, 0);
	profile = testbed_ask(&bed, NULL, "toy");
	assert_in_range(profile_sum(&profile).weight, 2996, 3004);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(its_samples_are_an_event_of_their_own_with_their_own_tallies),
	  TEST(its_samples_are_stored_and_do_not_count_as_the_first_sources),
	  TEST(its_cost_lowers_its_own_rate_and_not_the_first_sources));
