#include "common/cpuset.h"
#include "common/parse.h"
#include "tests/unit/support/test.h"

static void cpu_lists_with_gaps_round_trip(void **state)
{
	static const char *const lists[] = { "0", "0-3,8", "1,3,5-6,63-65,8191" };
	struct complaint why;
	struct cpuset set;

	ARRAY_FOREACH(list, lists) {
		assert_ok(cpuset_parse(*list, &set, &why));
		assert_string_equal(cpuset_format(&set).text, *list);
	}
	assert_ok(cpuset_parse("3, 1 - 2", &set, &why));
	assert_string_equal(cpuset_format(&set).text, "1-3");
}

static void bad_cpu_lists_are_refused(void **state)
{
	static const char *const lists[] = { "", "a", "3-1", "0,", "-1", "0-", "8192", "1x", "99999999999999999999" };
	struct complaint why;
	struct cpuset set;

	ARRAY_FOREACH(list, lists)
		assert_int_equal(cpuset_parse(*list, &set, &why), -EINVAL);
}

static void a_very_long_cpu_list_is_cut(void **state)
{
	struct cpuset set = {};

	for (unsigned cpu = 0; cpu < CPUS_MAX; cpu += 2)
		cpuset_add(&set, cpu);
	assert_true(endswith(cpuset_format(&set).text, "..."));
}

static void numbers_are_whole_and_unsigned(void **state)
{
	static const char *const bad[] = { "", "-1", "+1", "1.5", "1x", " 1", "18446744073709551616" };
	uint64_t value;

	ARRAY_FOREACH(text, bad)
		assert_int_equal(parse_u64(*text, &value), -EINVAL);
	assert_ok(parse_u64("099", &value));
	assert_int_equal(value, 99);
	assert_ok(parse_u64("0x1f", &value));
	assert_int_equal(value, 31);
}

static void sizes_take_the_usual_units(void **state)
{
	static const char *const good[] = { "2097152", "2048K", "2048k", "2M", "2MB", "2 MiB" };
	static const char *const bad[] = { "M",       "2X",     "2iB", "2048.5",       "1.M",
					   "1.0001G", "0x1.8M", "5G",  "17179869184G", "1" };
	struct complaint why;
	uint64_t size;

	ARRAY_FOREACH(text, good) {
		assert_ok(parse_size(*text, KIB, 1024 * MIB, &size, &why));
		assert_int_equal(size, 2 * MIB);
	}
	ARRAY_FOREACH(text, bad)
		assert_int_equal(parse_size(*text, KIB, 1024 * MIB, &size, &why), -EINVAL);
}

static void a_size_may_have_a_fraction(void **state)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{ "1.5G", 1536 * MIB }, { "0.5 GiB", 512 * MIB },     { "1.25m", 1280 * KIB },
		{ "1.1K", 1126 },       { "0.75T", 768 * KIB * MIB }, { "2.0M", 2 * MIB },
	};
	struct complaint why;
	uint64_t size;

	ARRAY_FOREACH(each, cases) {
		assert_ok(parse_size(each->text, KIB, MIB * MIB, &size, &why));
		assert_int_equal(size, each->bytes);
	}
	assert_int_equal(parse_size("1,500M", KIB, MIB * MIB, &size, &why), -EINVAL);
	assert_contains(why.text, "a fraction or thousands");
}

static void a_frequency_may_have_its_unit(void **state)
{
	static const char *const good[] = { "1500", "1500Hz", "1500 hz", "1500/s", "1.5kHz", "1.5k", "1.500 KHZ" };
	static const char *const bad[] = { "", "Hz", "0Hz", "99.5", "1.000", "1.0005k", "3k", "1MHz", "10ms", "1,500" };
	struct complaint why;
	uint64_t hz;

	ARRAY_FOREACH(text, good) {
		assert_ok(parse_frequency(*text, 2000, &hz, &why));
		assert_int_equal(hz, 1500);
	}
	ARRAY_FOREACH(text, bad)
		assert_int_equal(parse_frequency(*text, 2000, &hz, &why), -EINVAL);
}

static void escaping_leaves_valid_text_without_controls(void **state)
{
	static const char *const cases[][2] = {
		{ "plain ünï 漢", "plain ünï 漢" },
		{ "a\nb\033[2J\177", "a\\x0ab\\x1b[2J\\x7f" },
		{ "cut \xe6\xbc", "cut \\xe6\\xbc" },
		{ "\xff\xc0\x80", "\\xff\\xc0\\x80" },
		{ "\xc2\x9b", "\\xc2\\x9b" },
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" },
		{ "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_free_ char *once = text_escaped(cases[i][0]), *twice = text_escaped(once);

		assert_string_equal(once, cases[i][1]);
		assert_string_equal(twice, once);
	}
}

RUN_TESTS(TEST(cpu_lists_with_gaps_round_trip), TEST(bad_cpu_lists_are_refused), TEST(a_very_long_cpu_list_is_cut),
	  TEST(numbers_are_whole_and_unsigned), TEST(sizes_take_the_usual_units), TEST(a_size_may_have_a_fraction),
	  TEST(a_frequency_may_have_its_unit), TEST(escaping_leaves_valid_text_without_controls));
