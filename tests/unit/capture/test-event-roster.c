#include "daemon/capture/event-roster.h"
#include "tests/unit/support/test.h"

static struct event_roster roster;
static uint32_t numbers[EVENTS_MAX];

/* Each letter is an event. A capital one measures time. */
static const struct event_list *list_of(const char *letters)
{
	static struct event_list list;

	for (list.n = 0; letters[list.n]; list.n++)
		list.events[list.n] = (struct event_spec){
			.name = { (char)(letters[list.n] | 0x20) },
			.leader = (unsigned)list.n,
			.measure = letters[list.n] & 0x20 ? MEASURE_COUNT : MEASURE_CPU_TIME,
		};
	return &list;
}

static int start(void **state)
{
	memset(&roster, 0, sizeof(roster));
	event_roster_enter(&roster, 0, list_of("ab"), numbers);
	return 0;
}

static void an_event_keeps_its_number_through_a_reload(void **state)
{
	assert_false(event_roster_has_just(&roster, 0, list_of("cb")));
	event_roster_enter(&roster, 0, list_of("cb"), numbers);
	assert_int_equal(numbers[0], 2);
	assert_int_equal(numbers[1], 1);
	assert_int_equal(roster.first, 2);
	assert_int_equal(~roster.absent, 0x6);
	assert_true(event_roster_has_just(&roster, 0, list_of("bc")));
}

static void one_sources_reload_leaves_anothers_events_alone(void **state)
{
	event_roster_enter(&roster, 1, list_of("w"), numbers);
	assert_int_equal(roster.first, 0);
	assert_true(event_roster_has_just(&roster, 0, list_of("ab")));

	event_roster_enter(&roster, 0, list_of("b"), numbers);
	assert_int_equal(~roster.absent, 0x6);
	assert_int_equal(event_list_of_source(&roster.all, 1), 0x4);
}

static void a_name_with_another_measure_is_another_event(void **state)
{
	event_roster_enter(&roster, 0, list_of("A"), numbers);
	assert_int_equal(numbers[0], 2);
	assert_int_equal(event_list_find(&roster.all, "a"), 2);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup(name, start)

RUN_TESTS(TEST(an_event_keeps_its_number_through_a_reload), TEST(one_sources_reload_leaves_anothers_events_alone),
	  TEST(a_name_with_another_measure_is_another_event));
