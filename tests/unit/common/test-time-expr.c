#include "common/clock.h"
#include "common/time-expr.h"
#include "tests/unit/support/test.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1"

/* Friday 2026-12-25 15:00:00 CET */
#define NOW_S UINT64_C(1798207200)
#define MIDNIGHT_S (NOW_S - 15 * 3600)
#define AT_14_03_S (MIDNIGHT_S + 14 * 3600 + 180)

static struct complaint why;

static struct moment parse(const char *text, uint64_t now_s)
{
	struct moment moment = {}, again;

	*why.text = '\0';
	if (parse_moment(text, now_s * NS_PER_S, &moment, &why) < 0)
		return moment;
	assert_ok(parse_moment(moment_format(moment).text, 0, &again, &why));
	assert_true(again.kind == moment.kind && again.ns == moment.ns);
	return moment;
}

static void assert_moment(const char *text, uint64_t now_s, unsigned kind, double seconds)
{
	struct moment moment = parse(text, now_s);

	if (moment.kind != kind || moment.ns != (uint64_t)(seconds * 1000) * NS_PER_MS)
		fail_msg("'%s' gave %s %s", text, moment_format(moment).text, why.text);
}

static void assert_refused(const char *text, const char *part)
{
	if (parse(text, NOW_S).kind != MOMENT_UNSET)
		fail_msg("'%s' was accepted", text);
	assert_contains(why.text, part);
}

static void a_span_means_that_long_ago(void **state)
{
	static const struct {
		const char *text;
		double seconds;
	} cases[] = {
		{ "90s", 90 },
		{ "-5m", 300 },
		{ "2h ago", 7200 },
		{ "now", 0 },
		{ "NOW", 0 },
		{ "1h30m", 5400 },
		{ "1h 30min ago", 5400 },
		{ "1.5h", 5400 },
		{ "2 Hours Ago", 7200 },
		{ "-90", 90 },
		{ " 1d\n", 86400 },
		{ "1w", 604800 },
		{ "500ms", 0.5 },
		{ "- 5 min", 300 },
		{ "5minutes ago", 300 },
	};

	ARRAY_FOREACH(each, cases)
		assert_moment(each->text, NOW_S, MOMENT_AGO, each->seconds);
}

static void a_time_is_local_unless_it_says_otherwise(void **state)
{
	static const struct {
		const char *text;
		double seconds;
	} cases[] = {
		{ "14:03", AT_14_03_S },
		{ "3:12", MIDNIGHT_S + 3 * 3600 + 720 },
		{ "14:03:20", AT_14_03_S + 20 },
		{ "today", MIDNIGHT_S },
		{ "Yesterday", MIDNIGHT_S - 86400 },
		{ "tomorrow", MIDNIGHT_S + 86400 },
		{ "yesterday 14:03", AT_14_03_S - 86400 },
		{ "2026-12-25", MIDNIGHT_S },
		{ "2026-12-25 14:03", AT_14_03_S },
		{ "2026-12-25  14:03:20", AT_14_03_S + 20 },
		{ "Fri 2026-12-25 14:03:20 CET", AT_14_03_S + 20 },
		{ "2026-12-25 13:03:20 UTC", AT_14_03_S + 20 },
		{ "2026-12-25T14:03:20", AT_14_03_S + 20 },
		{ "2026-12-25T13:03:20Z", AT_14_03_S + 20 },
		{ "2026-12-25t13:03:20.250z", AT_14_03_S + 20.25 },
		{ "2026-12-25T13:03:20,5+00:00", AT_14_03_S + 20.5 },
		{ "2026-12-25T18:33+05:30", AT_14_03_S },
		{ "2026-12-25 08:03:00 -0500", AT_14_03_S },
		{ "2026-12-25T15:03:00+02", AT_14_03_S },
		{ "20261225T130320Z", AT_14_03_S + 20 },
		{ "2026-07-01 12:00", 1782900000 },
		{ "@1798200000", 1798200000 },
		{ "@1798200000.5", 1798200000.5 },
		{ "+5min", NOW_S + 300 },
		{ "1970-01-01", 0 },
	};

	setenv("TZ", BERLIN, true);
	ARRAY_FOREACH(each, cases)
		assert_moment(each->text, NOW_S, MOMENT_WALL, each->seconds);
}

static void daylight_saving_never_picks_a_time_silently(void **state)
{
	const uint32_t fall_s = 1792890000; /* 2026-10-25 01:00 UTC, when 03:00 becomes 02:00 */

	setenv("TZ", BERLIN, true);
	assert_refused("2026-10-25 02:30", "came twice. Write 2026-10-25T02:30:00+0200 or 2026-10-25T02:30:00+0100.");
	assert_moment("2026-10-25T02:30:00+0200", NOW_S, MOMENT_WALL, fall_s - 1800);
	assert_moment("2026-10-25 02:30 CEST", NOW_S, MOMENT_WALL, fall_s - 1800);
	assert_moment("2026-10-25 02:30 CET", NOW_S, MOMENT_WALL, fall_s + 1800);
	assert_moment("2026-10-25 03:00", NOW_S, MOMENT_WALL, fall_s + 3600);
	assert_refused("2026-03-29 02:30", "does not exist");
	assert_refused("2026-12-25 14:03 CEST", "not the local time zone");
	/* That day has 25 hours, and it is half past midnight on the next. */
	assert_moment("yesterday", fall_s + 22 * 3600 + 1800, MOMENT_WALL, fall_s - 3 * 3600);
	assert_moment("today", fall_s + 22 * 3600 + 1800, MOMENT_WALL, fall_s + 22 * 3600);

	setenv("TZ", HAVANA, true);
	assert_moment("2026-03-08", NOW_S, MOMENT_WALL, 1772946000);
	assert_moment("2026-11-01", NOW_S, MOMENT_WALL, 1793505600);
}

static void what_cannot_be_read_gets_an_example(void **state)
{
	static const char *const texts[] = {
		"",       " ",          "soon",         "13/25/2026",       "13pm",  "Dec",      "Dec 21:42", "now-",
		"now 5m", "03:10-12",   "14:03 +01:07", "today at",         "3-4pm", "26-12-25", "24:00",     "14:60",
		"14:",    "5 parsecs",  "ago",          "5m ago ago",       "@",     "@-5",      "@1e9",      "1e3s",
		"-",      "2026-13-01", "2026-12-25T",  "yesterday noon 3", "1.2.3", "+5m ago"
	};
	char endless[4096];

	setenv("TZ", BERLIN, true);
	ARRAY_FOREACH(text, texts)
		assert_refused(*text, "Write it like");
	assert_refused("1403", "could be a span, a time of day or a Unix time");
	assert_refused("5M", "minutes or months");
	assert_refused("2026-02-30", "month is shorter");
	assert_refused("Mon 2026-12-25", "weekday");
	assert_refused("@179820000000", "too large for seconds");
	assert_refused("99999999999999999999999d", "more than 100 years");
	assert_refused("9999-01-01", "between 1970 and 2100");
	assert_refused("+76y", "between 1970 and 2100");
	assert_refused("2100-01-01T00:00:00.5Z", "between 1970 and 2100");
	memset(endless, '1', sizeof(endless) - 1);
	endless[sizeof(endless) - 1] = '\0';
	assert_refused(endless, "too long");
}

static void a_range_ends_on_the_day_that_it_begins_or_now(void **state)
{
	struct moment from, to;

	setenv("TZ", BERLIN, true);
	assert_ok(parse_moment_range("yesterday 14:03 .. 14:04", NOW_S * NS_PER_S, &from, &to, &why));
	assert_true(from.ns == (AT_14_03_S - 86400) * NS_PER_S && to.ns == from.ns + 60 * NS_PER_S);
	assert_ok(parse_moment_range("-1.5m..", NOW_S * NS_PER_S, &from, &to, &why));
	assert_true(from.ns == 90 * NS_PER_S && to.kind == MOMENT_AGO && to.ns == 0);
	assert_int_equal(parse_moment_range("5m..10m", NOW_S * NS_PER_S, &from, &to, &why), -EINVAL);
	assert_int_equal(parse_moment_range("14:00", NOW_S * NS_PER_S, &from, &to, &why), -EINVAL);
	assert_contains(why.text, "14:00..14:05");
}

static void what_logs_and_other_programs_print_is_read(void **state)
{
	static const char *const texts[] = {
		"Dec 25 14:03:20",
		"Dec 25 14:03:20.000000",
		"Fri Dec 25 14:03:20 CET 2026",
		"Fri Dec 25 02:03:20 PM CET 2026",
		"Fri 25 Dec 2026 01:03:20 PM UTC",
		"Fri 25 Dec 13:03:20 GMT 2026",
		"Fri Dec 25 10:03:20 -03 2026",
		"Fri Dec 25 14:03:20 2026 +0100",
		"[Fri Dec 25 14:03:20.000000 2026]",
		"Fri, 25 Dec 2026 08:03:20 -0500",
		"Fri, 25 Dec 2026 08:03:20 -0500 (EST)",
		"Fri, 25 Dec 2026 13:03:20 GMT",
		"[25/Dec/2026:13:03:20 +0000]",
		"2026/12/25 14:03:20",
		"[25-Dec-2026 14:03:20]",
		"2026-12-25 08:03:20-05:00",
		"2026-12-25 08:03:20.000-05",
		"2026-12-25T08:03:20-05:00",
		"2026-12-25 14:03:20,000",
		"2026-12-25 16:03:20 +0300 MSK",
		"2026-12-25 15:03:20 UTC+2",
		"\"2026-12-25T13:03:20.000Z\",",
		"I1225 14:03:20.000000",
		"Fri Dec 25 2026 14:03:20 GMT+0100 (Central European Standard Time)",
		"Dec 25, 2026 @ 14:03:20.000",
		"December 25th, 2026 at 2:03:20 p.m.",
		"12/25/2026, 2:03:20\u202fPM",
		"25/12/2026 14:03:20",
		"25.12.2026 14:03:20",
		"2:03:20pm today",
		"friday 14:03:20",
		"1798203800",
		"1798203800000",
		"@1798203800000000",
		"1798203800000000000",
	};

	setenv("TZ", BERLIN, true);
	ARRAY_FOREACH(text, texts)
		assert_moment(*text, NOW_S, MOMENT_WALL, AT_14_03_S + 20);
	assert_moment("3pm", NOW_S, MOMENT_WALL, NOW_S);
	assert_moment("12am", NOW_S, MOMENT_WALL, MIDNIGHT_S);
	assert_moment("12:30 PM", NOW_S, MOMENT_WALL, MIDNIGHT_S + 12.5 * 3600);
	assert_moment("yesterday noon", NOW_S, MOMENT_WALL, MIDNIGHT_S - 12 * 3600);
	assert_moment("Dec  5", NOW_S, MOMENT_WALL, MIDNIGHT_S - 20 * 86400);
	assert_moment("05.12.2026", NOW_S, MOMENT_WALL, MIDNIGHT_S - 20 * 86400);
	assert_moment("Sat", NOW_S, MOMENT_WALL, MIDNIGHT_S - 6 * 86400);
	assert_moment("now-1h", NOW_S, MOMENT_AGO, 3600);
	assert_moment("now - 1d + 2h", NOW_S, MOMENT_AGO, 22 * 3600);
	assert_moment("Last 5 minutes", NOW_S, MOMENT_AGO, 300);
	assert_moment("now+1m", NOW_S, MOMENT_WALL, NOW_S + 60);
}

static void what_is_left_out_is_the_nearest(void **state)
{
	const uint64_t new_year_s = MIDNIGHT_S + 7 * 86400;

	setenv("TZ", BERLIN, true);
	assert_moment("23:58", MIDNIGHT_S + 180, MOMENT_WALL, MIDNIGHT_S - 120);
	assert_moment("22:58 UTC", MIDNIGHT_S + 180, MOMENT_WALL, MIDNIGHT_S - 120);
	/* More likely a mistake about the zone than yesterday. The daemon refuses the future. */
	assert_moment("17:00", NOW_S, MOMENT_WALL, NOW_S + 7200);
	assert_moment("Dec 31 23:58:00", new_year_s + 180, MOMENT_WALL, (double)new_year_s - 120);
	assert_moment("Jan 1", new_year_s - 180, MOMENT_WALL, (double)new_year_s);
}

static void what_could_mean_two_things_is_refused_with_both(void **state)
{
	setenv("TZ", BERLIN, true);
	assert_refused("05/12/2026", "day or the month could be first. Write it like 2026-12-05 or 2026-05-12.");
	assert_refused("14:00-05:00", "could end a period or be an offset from UTC. Write it like '14:00..05:00' or "
				      "'14:00 -05:00'.");
	assert_refused("2026-12-25 03:00-04:00", "could end a period or be an offset");
	assert_refused("03:10-03:15", "is a period");
	assert_refused("Dec 25 08:03 CST", "can stand for several");
	assert_refused("10:00-5m", "is not a time");
	assert_refused("now-1d/d", "rounding");
	assert_refused("now-1M", "minutes or months");
}

#define AT(hours, minutes) (MIDNIGHT_S + (hours)*3600 + (minutes)*60)

static void a_period_is_read_as_a_whole_and_may_pass_midnight(void **state)
{
	static const struct {
		const char *since, *until;
		uint64_t now_s, from_s, to_s;
	} cases[] = {
		{ "03:10-03:15", "", NOW_S, AT(3, 10), AT(3, 15) },
		{ "03:00-04:00", "", NOW_S, AT(3, 0), AT(4, 0) },
		{ "03:00:00-04:00:00", "", NOW_S, AT(3, 0), AT(4, 0) },
		{ "03:10 \u2013 03:15", "", NOW_S, AT(3, 10), AT(3, 15) },
		{ "2026-12-25 03:10-03:15", "", NOW_S, AT(3, 10), AT(3, 15) },
		{ "2026-12-25T03:10-03:15", "", NOW_S, AT(3, 10), AT(3, 15) },
		{ "Dec 24 03:00-04:00", "", NOW_S, AT(-21, 0), AT(-20, 0) },
		{ "2026-12-25 04:12:00-04:30", "", NOW_S, AT(4, 12), AT(4, 30) },
		{ "11am-1pm", "", NOW_S, AT(11, 0), AT(13, 0) },
		{ "03:10-03:15 UTC", "", NOW_S, AT(4, 10), AT(4, 15) },
		{ "2026-12-24T23:50Z..23:55", "", NOW_S, AT(0, 50), AT(0, 55) },
		{ "2026-12-25 03:10:00 to 2026-12-25 03:15:00 CET", "", NOW_S, AT(3, 10), AT(3, 15) },
		{ "yesterday 23:58..00:01", "", AT(0, 3), AT(0, -2), AT(0, 1) },
		{ "23:58..00:01", "", NOW_S, AT(0, -2), AT(0, 1) },
		{ "23:58..00:01", "", AT(0, -1), AT(0, -2), AT(0, 1) },
		{ "23:58", "00:01", AT(0, 3), AT(0, -2), AT(0, 1) },
		{ "23:50", "23:55", AT(0, 3), AT(0, -10), AT(0, -5) },
		{ "yesterday 23:50", "23:55", AT(0, 3), AT(0, -10), AT(0, -5) },
		{ "yesterday 14:00", "14:30", NOW_S, AT(-10, 0), AT(14, 30) },
		{ "08:00", "23:00", AT(9, 0), AT(8, 0), AT(23, 0) },
		{ "today", "23:00", AT(9, 0), AT(0, 0), AT(23, 0) },
	};
	struct moment from, to;

	setenv("TZ", BERLIN, true);
	ARRAY_FOREACH(each, cases) {
		if (parse_since_until(each->since, each->until, each->now_s * NS_PER_S, &from, &to, &why) < 0)
			fail_msg("%s", why.text);
		if (from.ns != each->from_s * NS_PER_S || to.ns != each->to_s * NS_PER_S)
			fail_msg("'%s' gave %s..%s", each->since, moment_format(from).text, moment_format(to).text);
	}
	assert_int_equal(parse_since_until("14:05..14:00", "", NOW_S * NS_PER_S, &from, &to, &why), -EINVAL);
	assert_contains(why.text, "does not end after it begins");
	assert_int_equal(parse_since_until("3:10-3:15pm", "", NOW_S * NS_PER_S, &from, &to, &why), -EINVAL);
	assert_contains(why.text, "only one time says am or pm");
	assert_int_equal(parse_since_until("03:10-03:15", "04:00", NOW_S * NS_PER_S, &from, &to, &why), -EINVAL);
	assert_contains(why.text, "Leave out --until");
}

RUN_TESTS(TEST(a_span_means_that_long_ago), TEST(a_time_is_local_unless_it_says_otherwise),
	  TEST(daylight_saving_never_picks_a_time_silently), TEST(what_cannot_be_read_gets_an_example),
	  TEST(a_range_ends_on_the_day_that_it_begins_or_now), TEST(what_logs_and_other_programs_print_is_read),
	  TEST(what_is_left_out_is_the_nearest), TEST(what_could_mean_two_things_is_refused_with_both),
	  TEST(a_period_is_read_as_a_whole_and_may_pass_midnight));
