#include "client/formats/timeline-chart.h"
#include "common/clock.h"
#include "tests/unit/support/test.h"

static struct timeline timeline;

/* A digit is a bucket with that many cores, and a dot is a gap. Returns the peaks, as first-last. */
static const char *peaks_of(const char *cores, double seconds)
{
	static char text[64];
	char *end = text;

	timeline_done(&timeline);
	timeline =
		(struct timeline){ .coverage.end_wall_ns = 1, .measure = MEASURE_CPU_TIME, .bucket_ns = 60 * NS_PER_S };
	for (const char *digit = cores; *digit; digit++) {
		double rate = *digit == '.' ? 0 : *digit - '0';

		assert_ok(bucket_vec_push(
			&timeline.buckets,
			(struct bucket){ .begin_wall_ns = (uint64_t)(digit - cores) * timeline.bucket_ns,
					 .seconds = *digit == '.' ? 0 : seconds,
					 .rate = rate * 1e9,
					 .samples = (uint64_t)(rate * seconds * 99) }));
	}
	timeline_find_peaks(&timeline);
	*end = '\0';
	for (const struct peak *peak = timeline.peaks; peak < timeline.peaks + timeline.n_peaks; peak++)
		end += sprintf(end, "%s%zu-%zu%s", end > text ? " " : "", peak->first, peak->last,
			       peak->stands_out ? "" : " steady");
	return text;
}

static void peaks_are_what_stands_out_from_its_surroundings(void **state)
{
	assert_string_equal(peaks_of("1118811131", 60), "3-4 8-8");
	assert_int_equal(timeline.buckets.items[timeline.peaks[0].usual_last].rate, 1e9);
	assert_string_equal(peaks_of("000000222590000", 60), "10-10");
	assert_int_equal(timeline.buckets.items[timeline.peaks[0].usual_last].rate, 2e9);
	assert_string_equal(peaks_of("900002", 60), "0-0 5-5");
	assert_string_equal(peaks_of("0444884440", 60), "4-5");
	assert_string_equal(peaks_of("33..333", 60), "0-0 steady");
	assert_string_equal(peaks_of("5", 60), "0-0 steady");
	assert_string_equal(peaks_of("00.0", 60), "");
}

static void only_the_most_prominent_are_kept_in_order_of_time(void **state)
{
	assert_string_equal(peaks_of("2090307040805", 60), "2-2 6-6 8-8 10-10 12-12");
}

static void a_rise_that_few_samples_show_is_no_peak(void **state)
{
	assert_string_equal(peaks_of("1121", 0.05), "2-2 steady");
}

static void the_chart_has_a_scale_its_gaps_and_round_times(void **state)
{
	char output[4096] = "";
	FILE *out = must(fmemopen(output, sizeof(output), "w"));

	setenv("TZ", "UTC0", true);
	peaks_of("0111881..1113111111111", 60);
	timeline_print_chart(&timeline, 30, out);
	fclose(out);
	assert_string_equal(output, " CORES      1       2\n"
				    "     8 ┤    ██ ··\n"
				    "       │    ██ ··\n"
				    "       │    ██ ··\n"
				    "       │    ██ ··\n"
				    "     4 ┤    ██ ··\n"
				    "       │    ██ ··   █\n"
				    "       │    ██ ··   █\n"
				    "       │ ██████··█████████████\n"
				    "     0 └┬─────────┬─────────┬─\n"
				    "        00:00     00:10\n");
}

RUN_TESTS(TEST(peaks_are_what_stands_out_from_its_surroundings),
	  TEST(only_the_most_prominent_are_kept_in_order_of_time), TEST(a_rise_that_few_samples_show_is_no_peak),
	  TEST(the_chart_has_a_scale_its_gaps_and_round_times));
