#include "client/formats/diff.h"
#include "common/clock.h"
#include "tests/unit/support/profiles.h"

#define SAMPLE_NS (10 * NS_PER_MS)

static struct diff diff;
static char output[16384];

static int start(void **state)
{
	diff = (struct diff){ .max_rows = 10 };
	for (enum side side = BEFORE; side < N_SIDES; side++)
		diff.profiles[side] = (struct profile){ .measure = MEASURE_CPU_TIME,
							.period = SAMPLE_NS,
							.coverage.duration_ns = 100 * NS_PER_S };
	return 0;
}

static int stop(void **state)
{
	ARRAY_FOREACH(profile, diff.profiles)
		profile_done(profile);
	ARRAY_FOREACH(steps, diff.edge_steps)
		profile_done(*steps);
	return 0;
}

static void add(enum side side, const char *process, const char *path, uint64_t samples)
{
	add_stack(&diff.profiles[side], process, 10 + side, path, samples, samples * SAMPLE_NS);
}

static const char *formatted(int (*format)(const void *, FILE *))
{
	_cleanup_(fclosep) FILE *out = must(fmemopen(output, sizeof(output), "w"));

	assert_ok(format(&diff, out));
	return output;
}

static void changes_are_in_cores_largest_first_and_noise_is_marked(void **state)
{
	/* The shares of the first two stay the same, and the second period is half as long. */
	diff.profiles[AFTER].coverage.missing_ns = 50 * NS_PER_S;
	add(BEFORE, "web", "main/parse", 5000);
	add(AFTER, "web", "main/parse", 5000);
	add(BEFORE, "web", "main/send", 1000);
	add(AFTER, "web", "main/send", 1000);
	add(BEFORE, "cron", "tidy", 3000);
	add(BEFORE, "db", "scan", 2000);
	add(AFTER, "db", "scan", 1050);

	assert_contains(formatted(format_diff_text),
			"Change: +0.310 cores (x1.28), from 1.100 to 1.410, by 18050 samples");
	assert_contains(output, "CHANGE     BEFORE  AFTER  FACTOR   TOTAL  FUNCTION  PROCESS\n"
				"+0.500      0.500  1.000   x2.00  +0.500  parse     web\n"
				"-0.300      0.300  0.000    gone  -0.300  tidy      cron\n"
				"+0.100      0.100  0.200   x2.00  +0.100  send      web\n"
				"+0.010  ~   0.200  0.210   x1.05  +0.010  scan      db\n"
				"+0.000      0.000  0.000          +0.600  main      web\n");
	assert_string_equal(formatted(format_diff_folded),
			    "cron;tidy 1500 0\ndb;scan 1000 1050\nweb;main;parse 2500 5000\nweb;main;send 500 1000\n");
}

/* Of the JSON's row of that name. */
static json_t *row_named(const char *name)
{
	_cleanup_(json_decrefp) json_t *json = must(json_loads(formatted(format_diff_json), 0, NULL));
	json_t *row;
	size_t index;

	json_array_foreach(json_object_get(json, "changes"), index, row)
		if (streq(json_string_value(json_object_get(row, "name")), name))
			return json_incref(row);
	return must(NULL);
}

static void assert_row_has(const char *name, const char *key, const char *expected)
{
	_cleanup_(json_decrefp) json_t *row = row_named(name);
	_cleanup_free_ char *value =
		must(json_dumps(json_object_get(row, key), JSON_ENCODE_ANY | JSON_REAL_PRECISION(6)));

	assert_string_equal(value, expected);
}

static void json_is_in_cores_or_in_events_a_second(void **state)
{
	add(BEFORE, "web", "main/parse", 2500);
	add(AFTER, "web", "main/parse", 5000);
	assert_row_has("parse", "before", "0.25");
	assert_row_has("main", "total_after", "0.5");

	diff.profiles[BEFORE].measure = diff.profiles[AFTER].measure = MEASURE_COUNT;
	assert_row_has("parse", "before", "2.5e8");
}

static void a_caller_whose_total_grew_is_not_within_noise(void **state)
{
	add(BEFORE, "web", "main/serve", 2);
	add(AFTER, "web", "main/serve", 4);
	add(BEFORE, "web", "main/serve/parse", 10);
	add(AFTER, "web", "main/serve/parse", 1300);
	add(BEFORE, "web", "tick/count", 100);
	add(AFTER, "web", "tick/count", 104);
	assert_row_has("main", "within_noise", "false");
	assert_row_has("serve", "within_noise", "false");
	assert_row_has("tick", "within_noise", "true");
	assert_contains(formatted(format_diff_text), "+0.000      0.000  0.000        ~  +0.129  serve ");
	assert_contains(output, "+0.000  ~   0.000  0.000           +0.000  tick ");
}

/* An event that is counted one by one has a period of 1, which cannot be scaled in whole numbers. */
static void folded_counts_are_scaled_whatever_the_period(void **state)
{
	diff.profiles[BEFORE].coverage.duration_ns = 40 * NS_PER_S;
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		diff.profiles[side].period = 1;
		add_stack(&diff.profiles[side], "web", 10, "main", 10, 1000);
	}
	assert_string_equal(formatted(format_diff_folded), "web;main 2500 1000\n");
}

static void add_in_edge(enum side side, const char *path, uint64_t samples)
{
	add(side, "web", path, samples);
	add_stack(diff.edge_steps[side], "web", 10 + side, path, samples, samples * SAMPLE_NS);
	diff.edges[side] = (struct edges){ { diff.edge_steps[side] }, 1 };
}

/* Each period of 21 s has become three steps of 10 s. */
static void widening_withholds_only_the_verdicts_that_it_can_change(void **state)
{
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		diff.profiles[side].coverage.duration_ns = 30 * NS_PER_S;
		diff.profiles[side].coverage.late_ns = 9 * NS_PER_S;
	}
	add(BEFORE, "web", "main/serve", 1050);
	add_in_edge(BEFORE, "main/serve", 1050);
	add(AFTER, "web", "main/serve", 1260);
	add_in_edge(AFTER, "main/serve", 210);
	add(BEFORE, "web", "main/parse", 10);
	add_in_edge(BEFORE, "main/parse", 5);
	add(AFTER, "web", "main/parse", 100);
	add_in_edge(AFTER, "main/parse", 50);

	assert_row_has("serve", "verdict", "\"undecided\"");
	assert_row_has("serve", "within_noise", "null");
	assert_row_has("serve", "change_range", "[-0.4, 0.2]");
	assert_row_has("parse", "verdict", "\"grew\"");
	assert_contains(formatted(format_diff_text), "Change: -0.360..+0.267 cores (undecided");
	assert_contains(output, "-0.400..+0.200  ?   0.700  0.490       ?  -0.400..+0.200  serve ");
	assert_contains(output, "x10.00");
	assert_null(strstr(output, "x0."));
}

/* As with --before 20m..10m --after 10m..: each period of 600 s has a step of 10 s that is half outside it. */
static void a_busy_steady_row_is_noise_where_widening_adds_little(void **state)
{
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		diff.profiles[side].coverage.duration_ns = 605 * NS_PER_S;
		diff.profiles[side].coverage.early_ns = 5 * NS_PER_S;
		add(side, "web", "main/serve", 595 * 800 + 100 * side);
		add_in_edge(side, "main/serve", 10 * 800);
		add(side, "web", "main/tidy", 10000);
		add_in_edge(side, "main/tidy", 2000);
	}
	assert_row_has("serve", "verdict", "\"noise\"");
	assert_row_has("tidy", "verdict", "\"undecided\"");
	assert_contains(formatted(format_diff_text), "(x1.00, within sampling noise), from 8.1");
}

static void a_rebuild_matches_clones_and_never_matches_offsets(void **state)
{
	add(BEFORE, "app-1", "hash.isra.0", 1000);
	add(BEFORE, "app-1", "app+0x10", 1000);
	add(AFTER, "app-2", "hash.constprop.3.cold", 3000);
	add(AFTER, "app-2", "app+0x10", 500);
	add(AFTER, "app-2", "app+0x20", 1500);
	add(AFTER, "app-2", "pkg.part.Name", 100);
	assert_contains(formatted(format_diff_text), " app+0x20 ");

	assert_ok(profile_add_string(&diff.profiles[AFTER], "abcd", &diff.profiles[AFTER].images.items[0].build_id));
	assert_contains(formatted(format_diff_text), "x3.00  +0.200  hash                app-2\n");
	assert_contains(output, "x2.00  +0.100  app (unnamed code)  app-2\n");
	assert_contains(output, "  new  +0.010  pkg.part.Name ");
}

static void chance_is_rarely_taken_for_a_change(void **state)
{
	unsigned short seed[3] = { 3 };
	size_t n_real = 0, n_found = 0;

	for (int trial = 0; trial < 1000; trial++) {
		double counts[3] = {};

		for (int i = 0; i < 1000; i++) {
			counts[0] += random_below(seed, 10) == 0;
			counts[1] += random_below(seed, 10) == 0;
			counts[2] += random_below(seed, 5) == 0;
		}
		n_real += !is_within_noise(counts, (double[]){ 1, 1 }, (uint64_t)(counts[0] + counts[1]));
		n_found += !is_within_noise(counts + 1, (double[]){ 1, 1 }, (uint64_t)(counts[1] + counts[2]));
	}
	assert_in_range(n_real, 0, 5);
	assert_in_range(n_found, 990, 1000);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(changes_are_in_cores_largest_first_and_noise_is_marked), TEST(json_is_in_cores_or_in_events_a_second),
	  TEST(a_caller_whose_total_grew_is_not_within_noise), TEST(folded_counts_are_scaled_whatever_the_period),
	  TEST(widening_withholds_only_the_verdicts_that_it_can_change),
	  TEST(a_busy_steady_row_is_noise_where_widening_adds_little),
	  TEST(a_rebuild_matches_clones_and_never_matches_offsets), TEST(chance_is_rarely_taken_for_a_change));
