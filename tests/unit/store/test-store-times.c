#include "tests/unit/support/store-test.h"

static void the_resolution_falls_with_age_and_the_period_is_widened_to_it(void **state)
{
	start_with_app();
	run(PID, 600);
	restart(0);
	assert_int_equal(ask(wall_time(302), wall_time(305)), 3);
	station_suspend(station, DAY_S - 660);
	station_wait(station, 61);
	assert_int_equal(ask(wall_time(302), wall_time(305)), 10);
	assert_int_equal(profile->coverage.begin_wall_ns, (FIRST_WALL_S + 300) * NS_PER_S);
	station_wait(station, 900);
	assert_int_equal(ask(wall_time(302), wall_time(305)), 300);
	assert_int_equal(profile->coverage.duration_ns, 300 * NS_PER_S);
	assert_int_equal(profile->coverage.merged, 0);
}

static void gaps_are_told_with_their_causes_and_left_out_of_rates(void **state)
{
	start_with_app();
	run(PID, 10);
	restart(20);
	run(1, 10);
	station_suspend(station, 3600);
	run(1, 20);
	station_wait(station, 60);
	run(1, 1);
	/* One batch of a minute waits for the writer, and memory has the last five minutes. */
	station->is_writing = false;
	run(1, 599);
	station->is_writing = true;
	station_wait(station, 600);

	assert_int_equal(ask("1d", NULL), 399);
	assert_int_equal(profile->coverage.n_gaps, 3);
	assert_gap(0, GAP_NOT_RUNNING, 10, 30);
	assert_gap(1, GAP_SUSPENDED, 40, 3640);
	assert_gap(2, GAP_NOT_STORED, 3780, 4021);
	assert_int_equal(profile->coverage.missing_ns, (20 + 3600 + 241) * NS_PER_S);
	assert_int_equal(profile->coverage.oldest_wall_ns, FIRST_WALL_S * NS_PER_S);
	assert_int_equal(ask(wall_time(100), wall_time(200)), 0);
	assert_int_equal(profile->coverage.duration_ns, 0);
	assert_gap(0, GAP_SUSPENDED, 100, 200);
}

static void after_a_suspend_the_last_ten_seconds_are_those_of_the_wall(void **state)
{
	start_with_app();
	run(PID, 30);
	station_suspend(station, 3600);
	run(PID, 4);
	assert_int_equal(ask("10s", NULL), 4);
	assert_int_equal(ask(wall_time(3630), NULL), 4);
	assert_int_equal(ask("2h", "1h"), 30);
}

static void a_clock_set_forward_neither_ages_history_nor_moves_its_times(void **state)
{
	start_with_app();
	run(PID, 30);
	station_set_clock(station, INT64_C(30) * DAY_S);
	run(PID, 4);
	assert_int_equal(ask("10s", NULL), 10);
	assert_gap(0, GAP_CLOCK_SET, 30, INT64_C(30) * DAY_S + 30);
	assert_int_equal(profile->coverage.missing_ns, 0);
	station_wait(station, 900);
	restart(10);
	assert_int_equal(ask(wall_time(10), wall_time(20)), 10);
	assert_int_equal(ask(wall_time(INT64_C(30) * DAY_S), NULL), 4);
	assert_int_equal(ask("1h", NULL), 34);
}

static void a_time_that_the_clock_showed_twice_is_the_later_one_and_says_so(void **state)
{
	start_with_app();
	run(PID, 120);
	station_set_clock(station, -60);
	station_spawn(station, 1, 200, "later", 0);
	run(200, 30);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(ask_filtered(wall_time(70), wall_time(80), (struct filter){ .comm = "later" }), 10);
		assert_true(profile->coverage.is_repeated);
		assert_int_equal(ask(wall_time(50), wall_time(70)), 20);
		assert_false(profile->coverage.is_repeated);
		/* It is after the present, and yet has been. */
		assert_int_equal(ask(wall_time(100), wall_time(110)), 10);
		assert_int_equal(ask("40s", NULL), 40);
		restart(0);
	}
}

static void a_run_whose_clock_begins_in_1970_still_comes_after_the_last(void **state)
{
	start_with_app();
	run(PID, 30);
	station_stop(station);
	station_reboot(station);
	station_set_clock(station, -(int64_t)FIRST_WALL_S);
	start_with_app();
	run(PID, 10);
	assert_int_equal(ask("15s", NULL), 15);
	station_set_clock(station, (int64_t)FIRST_WALL_S + 600);
	run(PID, 10);
	restart(5);
	assert_int_equal(ask("1h", NULL), 50);
	assert_int_equal(ask(wall_time(0), wall_time(30)), 30);
	assert_int_equal(ask(wall_time(640), NULL), 10);
}

static void a_wrong_clock_at_a_boot_costs_no_history_and_is_made_up_for_once_it_is_set(void **state)
{
	static const int64_t errors_s[] = { INT64_C(30) * DAY_S, -INT64_C(30) * DAY_S, -3000 };

	start_with_app();
	run(PID, 60);
	for (size_t i = 0; i < ARRAY_SIZE(errors_s); i++) {
		station_stop(station);
		station_wait(station, 1800);
		station_reboot(station);
		station_set_clock(station, errors_s[i]);
		start_with_app();
		run(PID, 120);
		station_set_clock(station, -errors_s[i]);
		station_wait(station, 1680);
		assert_int_equal(ask("59min", NULL), 120);
		assert_int_equal(ask("1d", NULL), 60 + 120 * (i + 1));
		assert_int_equal(profile->coverage.duration_ns / NS_PER_S, 60 + 3600 * (i + 1));
		assert_int_equal(profile->coverage.resolution_ns, 10 * NS_PER_S);
	}
}

static void within_a_boot_history_expires_by_the_time_that_profd_was_not_running(void **state)
{
	start_with_app();
	run(PID, 60);
	restart(UINT64_C(6) * DAY_S);
	assert_int_equal(ask("7d", "5d"), 60);
	restart(UINT64_C(2) * DAY_S);
	assert_int_equal(ask("9d", NULL), 0);
	assert_int_equal(SQL_GET(&station->writer.store, "SELECT sum(samples) FROM blocks"), 0);
}

static void restart_with_clock(int64_t seconds_later, bool reboots)
{
	station_stop(station);
	station_wait(station, 1);
	if (reboots)
		station_reboot(station);
	station_set_clock(station, seconds_later);
	start_with_app();
}

static const int64_t clock_errors_s[] = { INT64_C(30) * DAY_S, -INT64_C(30) * DAY_S, 7200, -7200 };

static void a_clock_that_stays_wrong_neither_expires_nor_coarsens_nor_hides_history(void **state)
{
	start_with_app();
	run(PID, 60);
	for (int reboots = 0; reboots <= 1; reboots++)
		ARRAY_FOREACH(error_s, clock_errors_s) {
			for (int i = 0; i < 3; i++) {
				restart_with_clock(i == 0 ? *error_s : 0, reboots);
				station_wait(station, i == 1 ? 1200 : 7);
				assert_int_equal(ask("60d", NULL), 60);
				assert_int_equal(ask(wall_time(10), wall_time(20)), 10);
			}
			restart_with_clock(-*error_s, reboots);
		}
}

static void after_a_run_with_a_wrong_clock_the_last_hour_is_all_there(void **state)
{
	uint64_t n_samples = 30;

	start_with_app();
	run(PID, 30);
	/* A bit for each of the two restarts. */
	for (int reboots = 0; reboots < 4; reboots++)
		ARRAY_FOREACH(error_s, clock_errors_s) {
			restart_with_clock(*error_s, reboots & 1);
			run(PID, 7);
			n_samples += 7;
			if (reboots == 0)
				assert_int_equal(ask("1h", NULL), n_samples);
			restart_with_clock(-*error_s, reboots & 2);
			run(PID, 10);
			n_samples += 10;
			assert_int_equal(ask("1h", NULL), n_samples);
			assert_int_equal(ask(wall_time(-100), NULL), n_samples);
		}
}

static void a_machine_that_was_off_keeps_its_history_for_a_week_of_being_on(void **state)
{
	start_with_app();
	run(PID, 60);
	station_stop(station);
	station_wait(station, UINT64_C(20) * DAY_S);
	station_reboot(station);
	station_start(station);
	station_wait(station, 1200);
	assert_int_equal(ask("19d", NULL), 0);
	assert_int_equal(ask("21d", "19d"), 60);
	assert_int_equal(station->writer.report.oldest_at, FIRST_WALL_S * NS_PER_S);
	station_suspend(station, UINT64_C(7) * DAY_S);
	station_wait(station, 61);
	assert_int_equal(SQL_GET(&station->writer.store, "SELECT sum(samples) FROM blocks"), 0);
}

static void a_boot_clock_that_went_back_with_a_snapshot_does_not_stop_the_recording(void **state)
{
	uint64_t snapshot_ns = station->monotonic_ns;

	start_with_app();
	run(PID, 600);
	station_stop(station);
	station_wait(station, 10);
	station->monotonic_ns = snapshot_ns;
	start_with_app();
	run(PID, 120);
	assert_int_equal(ask("1h", NULL), 720);
}

static void a_pause_in_which_the_clock_was_set_is_told_with_its_true_length(void **state)
{
	start_with_app();
	run(PID, 10);
	restart_with_clock(DAY_S, false);
	run(PID, 10);
	assert_int_equal(ask("1h", NULL), 20);
	assert_gap(0, GAP_NOT_RUNNING, 10, 11);
	assert_gap(1, GAP_CLOCK_SET, 11, DAY_S + 11);
}

static void a_run_under_a_clock_that_is_behind_does_not_age_the_one_before(void **state)
{
	start_with_app();
	run(PID, 60);
	for (int sign = -1; sign <= 1; sign += 2) {
		station_stop(station);
		station_set_clock(station, INT64_C(30) * DAY_S * sign);
		station_start(station);
		station_wait(station, 1200);
	}
	assert_int_equal(ask(wall_time(0), wall_time(60)), 60);
}

static void a_gap_after_a_crash_does_not_claim_to_know_when_that_was(void **state)
{
	start_with_app();
	run(PID, 65);
	station->is_writing = false;
	restart(10);
	run(1, 5);
	assert_int_equal(ask("1h", NULL), 65);
	assert_gap(0, GAP_CUT_SHORT, 60, 75);
}

RUN_TESTS(TEST(the_resolution_falls_with_age_and_the_period_is_widened_to_it),
	  TEST(gaps_are_told_with_their_causes_and_left_out_of_rates),
	  TEST(after_a_suspend_the_last_ten_seconds_are_those_of_the_wall),
	  TEST(a_clock_set_forward_neither_ages_history_nor_moves_its_times),
	  TEST(a_time_that_the_clock_showed_twice_is_the_later_one_and_says_so),
	  TEST(a_run_whose_clock_begins_in_1970_still_comes_after_the_last),
	  TEST(a_wrong_clock_at_a_boot_costs_no_history_and_is_made_up_for_once_it_is_set),
	  TEST(within_a_boot_history_expires_by_the_time_that_profd_was_not_running),
	  TEST(a_clock_that_stays_wrong_neither_expires_nor_coarsens_nor_hides_history),
	  TEST(after_a_run_with_a_wrong_clock_the_last_hour_is_all_there),
	  TEST(a_machine_that_was_off_keeps_its_history_for_a_week_of_being_on),
	  TEST(a_boot_clock_that_went_back_with_a_snapshot_does_not_stop_the_recording),
	  TEST(a_pause_in_which_the_clock_was_set_is_told_with_its_true_length),
	  TEST(a_run_under_a_clock_that_is_behind_does_not_age_the_one_before),
	  TEST(a_gap_after_a_crash_does_not_claim_to_know_when_that_was));
