#include "client/fleet/backlog.h"
#include "common/clock.h"
#include "tests/unit/support/test.h"

static int hold(struct backlog *backlog, uint64_t window_s, uint64_t n_taken, uint64_t now_ns)
{
	_cleanup_(series_part_done) struct series_part part = {};

	assert_ok(byte_vec_push(&part.body, 'x'));
	return backlog_add(backlog, &(struct bookmark){ .window_s = window_s }, &part, n_taken, now_ns);
}

static void an_outage_of_an_hour_costs_no_part_and_they_go_out_in_order(void **state)
{
	_cleanup_(backlog_done) struct backlog backlog = {};
	uint64_t now_ns = 0;

	for (uint64_t window_s = 1; window_s <= 3; window_s++)
		assert_ok(hold(&backlog, window_s, 5, now_ns));
	for (unsigned turn = 0; turn < 3600; turn++) {
		struct held_part *held;

		now_ns += NS_PER_S;
		assert_null(backlog_find_due(&backlog, 5, now_ns));
		held = must(backlog_find_spare(&backlog, false, now_ns));
		assert_int_equal(held->bookmark.window_s, 1 + turn % 3);
		assert_false(held_part_fail(held, 5, now_ns));
		assert_false(held_part_is_hopeless(held));
	}
	for (uint64_t window_s = 1; window_s <= 3; window_s++) {
		struct held_part *held = must(backlog_find_due(&backlog, 6, now_ns));

		assert_int_equal(held->bookmark.window_s, window_s);
		backlog_remove(&backlog, held);
	}
	assert_int_equal(backlog.parts.n, 0);
}

static void a_part_is_given_up_only_after_minutes_in_which_others_are_taken(void **state)
{
	_cleanup_(backlog_done) struct backlog backlog = {};
	uint64_t now_ns = 0, n_taken = 0;
	unsigned n_tries = 0;

	assert_ok(hold(&backlog, 1, n_taken, now_ns));
	while (!held_part_is_hopeless(&backlog.parts.items[0]) && now_ns < 3600 * NS_PER_S) {
		struct held_part *held;

		now_ns += 10 * NS_PER_MS;
		n_taken++;
		held = backlog_find_due(&backlog, n_taken, now_ns);
		if (!held)
			continue;
		n_tries++;
		assert_true(held_part_fail(held, n_taken, now_ns));
		assert_null(backlog_find_spare(&backlog, false, now_ns));
		assert_non_null(backlog_find_spare(&backlog, true, now_ns));
	}
	assert_in_range(now_ns / NS_PER_S, 120, 240);
	assert_int_equal(n_tries, 10);
}

static void a_full_backlog_refuses_more(void **state)
{
	_cleanup_(backlog_done) struct backlog backlog = {};

	for (unsigned i = 0; i < BACKLOG_MAX; i++)
		assert_ok(hold(&backlog, i, 0, 0));
	assert_int_equal(hold(&backlog, BACKLOG_MAX, 0, 0), -ENOBUFS);
}

RUN_TESTS(TEST(an_outage_of_an_hour_costs_no_part_and_they_go_out_in_order),
	  TEST(a_part_is_given_up_only_after_minutes_in_which_others_are_taken), TEST(a_full_backlog_refuses_more));
