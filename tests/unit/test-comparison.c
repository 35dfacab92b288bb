#include "client/format-diff.h"
#include "common/clock.h"
#include "tests/unit/support/profiles.h"

#define SAMPLE_NS (10 * NS_PER_MS)

static struct diff diff;
static char output[4096];

static int start(void **state)
{
	diff = (struct diff){ .max_rows = 10 };
	for (enum side side = BEFORE; side < N_SIDES; side++)
		diff.profiles[side] = (struct profile){ .weighs_time = true,
							.period = SAMPLE_NS,
							.coverage.duration_ns = 100 * NS_PER_S };
	return 0;
}

static int stop(void **state)
{
	ARRAY_FOREACH(profile, diff.profiles)
		profile_done(profile);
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

RUN_TESTS(TEST(changes_are_in_cores_largest_first_and_noise_is_marked),
	  TEST(a_rebuild_matches_clones_and_never_matches_offsets), TEST(chance_is_rarely_taken_for_a_change));
