#include <linux/perf_event.h>

#include "tests/unit/support/sysfs.h"
#include "tests/unit/support/test.h"

static struct event_list list;

static const struct event_spec *parse(const char *spec)
{
	struct complaint why = {};

	list.n = 0;
	event_list_parse(&list, spec, hybrid_machine(), &why);
	assert_string_equal(why.text, "");
	return list.events;
}

static void assert_variant(const struct event_variant *variant, uint32_t type, uint64_t config, const char *cpus)
{
	assert_int_equal(variant->type, type);
	assert_int_equal(variant->config[0], config);
	assert_string_equal(cpuset_format(&variant->cpus).text, cpus);
}

static void a_software_event_runs_on_every_online_cpu(void **state)
{
	const struct event_spec *event = parse("cpu-clock");

	assert_variant(&event->variants[0], PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, "0-3,6,8-9");
	assert_int_equal(event_fixed_period(event), 10101010);
}

static void terms_set_the_period_and_narrow_the_cpus(void **state)
{
	const struct event_spec *event = parse("page-faults/cpus=0-1,5-8,period=50/u");

	assert_variant(&event->variants[0], PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, "0-1,6,8");
	assert_string_equal(event->name, "page-faults");
	assert_int_equal(event->period, 50);
	assert_int_equal(event->frequency, 0);
	assert_true(event->exclude_kernel);
	assert_int_equal(parse("cycles/freq=1kHz/")->frequency, 1000);
}

static void a_generic_event_has_a_variant_for_each_kind_of_core(void **state)
{
	const struct event_spec *event = parse("instructions");

	assert_int_equal(event->n_variants, 2);
	assert_variant(must(event_variant_on(event, 8)), PERF_TYPE_HARDWARE, UINT64_C(10) << 32 | 1, "6,8-9");
	assert_variant(must(event_variant_on(event, 2)), PERF_TYPE_HARDWARE, UINT64_C(4) << 32 | 1, "0-3");
	assert_null(event_variant_on(event, 7));
	assert_variant(must(event_variant_on(parse("r01c2"), 6)), 10, 0x1c2, "6,8-9");
	assert_int_equal(parse("LLC-store-misses")->variants[0].config[0] & PERF_HW_EVENT_MASK, 0x10102);
}

static void a_named_pmu_gives_its_cpus_or_its_cpumask(void **state)
{
	assert_variant(&parse("cpu_atom/cycles/")->variants[0], PERF_TYPE_HARDWARE, UINT64_C(10) << 32, "6,8-9");
	assert_string_equal(list.events[0].name, "cpu_atom/cycles/");
	assert_variant(&parse("uncore_imc/event=4/")->variants[0], 15, 4, "0,8");
}

static void aliases_and_fields_come_from_sysfs(void **state)
{
	assert_variant(&parse("cpu_core/mem-loads,ldlat=30/")->variants[0], 4, 0x1cd, "0-3");
	assert_int_equal(list.events[0].variants[0].config[1], 30);
	assert_variant(&parse("cpu_core/event=0x2c0,edge/")->variants[0], 4, UINT64_C(2) << 32 | 1 << 18 | 0xc0, "0-3");
}

static void a_tracepoint_is_sampled_every_time(void **state)
{
	assert_variant(&parse("sched:sched_switch")->variants[0], PERF_TYPE_TRACEPOINT, 316, "0-3,6,8-9");
	assert_int_equal(list.events[0].period, 1);
	assert_int_equal(parse("sched:sched_switch/period=10/")->period, 10);
}

static void lists_and_groups_mix(void **state)
{
	parse("cpu-clock/cpus=0,1/, { cycles, instructions }:k ,cpu-clock/cpus=2/");
	assert_int_equal(list.n, 4);
	assert_int_equal(list.events[2].leader, 1);
	assert_true(list.events[2].exclude_user);
	assert_int_equal(event_list_find(&list, "cpu-clock"), 0);
	assert_int_equal(event_list_find(&list, "cpu-clock/cpus=2/"), 3);

	event_list_remove(&list, 1);
	assert_int_equal(list.events[1].leader, 1);
	assert_int_equal(list.events[2].leader, 2);
}

static void a_bad_spec_says_what_is_wrong(void **state)
{
	static const char *const cases[][2] = {
		{ "cylces", "Unknown event 'cylces'" },
		{ "", "needs a name" },
		{ "cycles,", "needs a name" },
		{ "}", "needs a name" },
		{ "{cycles,{instructions}}", "needs a name" },
		{ "{cycles,instructions", "closing '}'" },
		{ "cycles/period=5", "closing '/'" },
		{ "cycles/period=0/", "'0' is not a period" },
		{ "cycles/period=5,freq=5/", "both" },
		{ "cycles/perod=5/", "Unknown term 'perod=5'" },
		{ "cycles:x", "Unknown modifier 'x'" },
		{ "cpu-clock/cpus=4-5/", "no CPU to run on" },
		{ "cpu_atom/cycles,cpus=0/", "no CPU to run on" },
		{ "cpu_big/cycles/", "no PMU named 'cpu_big'" },
		{ "cpu_core/umask=256/", "does not accept 'umask=256'" },
		{ "sched:nothing", "Unknown tracepoint" },
		{ "cycles,cycles", "given twice" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct complaint why = {};

		list.n = 0;
		assert_int_equal(event_list_parse(&list, cases[i][0], hybrid_machine(), &why), -EINVAL);
		assert_contains(why.text, cases[i][1]);
	}
}

RUN_TESTS(TEST(a_software_event_runs_on_every_online_cpu), TEST(terms_set_the_period_and_narrow_the_cpus),
	  TEST(a_generic_event_has_a_variant_for_each_kind_of_core), TEST(a_named_pmu_gives_its_cpus_or_its_cpumask),
	  TEST(aliases_and_fields_come_from_sysfs), TEST(a_tracepoint_is_sampled_every_time),
	  TEST(lists_and_groups_mix), TEST(a_bad_spec_says_what_is_wrong));
