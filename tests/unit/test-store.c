#include <fcntl.h>
#include <sys/stat.h>

#include "common/io.h"
#include "tests/unit/support/station.h"
#include "tests/unit/support/test.h"

#define PID 100

static struct station *station;
static const struct profile *profile;

static int start(void **state)
{
	station = station_new();
	profile = &station->profile;
	return 0;
}

static int stop(void **state)
{
	station_free(station);
	return 0;
}

static void start_with_app(void)
{
	station_start(station);
	station_spawn(station, 1, PID, "app", 1000);
}

/* One sample a second. */
static void run(uint32_t pid, uint64_t seconds)
{
	while (seconds-- > 0) {
		station_sample(station, (struct made_sample){ pid, .addresses = { 0x100, 0x210 } });
		station_wait(station, 1);
	}
}

static void restart(uint64_t seconds_later)
{
	station_stop(station);
	station_wait(station, seconds_later);
	station_start(station);
}

static uint64_t ask_filtered(const char *since, const char *until, struct filter filter)
{
	struct query query = station_query(station, since, until);

	filter.since = query.filter.since;
	filter.until = query.filter.until;
	query.filter = filter;
	return station_ask(station, &query);
}

static uint64_t ask(const char *since, const char *until)
{
	return ask_filtered(since, until, (struct filter){});
}

static const char *leaf_name(void)
{
	return profile_string(profile,
			      profile->functions.items[profile_function_at(profile, profile->stacks.items, 0)].name);
}

static void assert_gap(size_t index, enum gap_cause cause, int64_t begin_s, int64_t end_s)
{
	const struct gap *gap = &profile->coverage.gaps[index];

	assert_true(index < profile->coverage.n_gaps);
	assert_int_equal(gap->cause, cause);
	assert_int_equal((int64_t)(gap->begin_wall_ns / NS_PER_S - FIRST_WALL_S), begin_s);
	assert_int_equal((int64_t)(gap->end_wall_ns / NS_PER_S - FIRST_WALL_S), end_s);
}

static void the_resolution_falls_with_age_and_the_period_is_widened_to_it(void **state)
{
	start_with_app();
	run(PID, 600);
	restart(0);
	assert_int_equal(ask(wall_time(302), wall_time(305)), 3);
	station_suspend(station, DAY_S - 660);
	station_wait(station, 60);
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
	station->is_writing = false;
	run(1, 600);
	station->is_writing = true;
	station_wait(station, 600);

	assert_int_equal(ask("1d", NULL), 340);
	assert_int_equal(profile->coverage.n_gaps, 3);
	assert_gap(0, GAP_NOT_RUNNING, 10, 30);
	assert_gap(1, GAP_SUSPENDED, 40, 3640);
	assert_gap(2, GAP_NOT_STORED, 3720, 4020);
	assert_int_equal(profile->coverage.missing_ns, (20 + 3600 + 300) * NS_PER_S);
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

static void history_that_a_pause_has_aged_is_hidden_at_once_and_dropped_later(void **state)
{
	struct sql *store = &station->keeper.store;

	start_with_app();
	run(PID, 60);
	restart(UINT64_C(8) * DAY_S);
	station_wait(station, 60);
	assert_int_equal(ask("9d", NULL), 0);
	assert_int_equal(SQL_GET(store, "SELECT sum(samples) FROM blocks"), 60);
	station_wait(station, 600);
	assert_int_equal(SQL_GET(store, "SELECT sum(samples) FROM blocks"), 0);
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

static size_t count_processes(void)
{
	_cleanup_(index_hash_done) struct index_hash serials = {};

	VEC_FOREACH(stack, &profile->stacks)
		assert_ok(index_hash_put(&serials, profile->tasks.items[stack->task].process_serial, 1));
	return serials.n;
}

static void a_process_stays_one_across_a_restart_and_a_reused_pid_is_two(void **state)
{
	struct filter filter = { .pids = { { PID }, 1 } };
	uint64_t started_ns;

	start_with_app();
	started_ns = station->sim->now_ns;
	run(PID, 5);
	restart(5);
	station_spawn(station, 1, 200, "other", 0);
	station_spawn(station, 1, PID, "app", 1000);
	sim_resolve(station->sim, PID, station->sim->now_ns)->identity->seen_ns = started_ns - 9 * NS_PER_MS;
	run(PID, 5);
	assert_int_equal(ask_filtered("1h", NULL, filter), 10);
	assert_int_equal(count_processes(), 1);

	sim_exit(station->sim, PID, PID);
	station_spawn(station, 1, PID, "app", 1000);
	run(PID, 5);
	station_stop(station);
	station_reboot(station);
	start_with_app();
	run(PID, 5);
	assert_int_equal(ask_filtered("1h", NULL, filter), 20);
	assert_int_equal(count_processes(), 3);
}

static void beyond_a_day_short_lives_are_merged_and_the_answer_says_so(void **state)
{
	start_with_app();
	station_spawn(station, 1, 150, "make", 1000);
	for (uint32_t pid = 200; pid < 220; pid++) {
		station_spawn(station, 150, pid + 100, "gcc", 1000);
		station_spawn(station, pid + 100, pid, "cc1", pid < 215 ? 1000 : 1001);
		run(pid, 2);
		run(PID, 2);
	}
	station_wait(station, 220);
	station_suspend(station, DAY_S);
	station_wait(station, 60);

	assert_int_equal(ask_filtered("2d", NULL, (struct filter){ .comm = "cc1" }), 40);
	assert_int_equal(profile->stacks.n, 2);
	assert_true(profile->coverage.merged & MERGED_PROCESSES);
	assert_string_equal(profile_string(profile, profile->tasks.items[0].executable), "/bin/cc1");
	assert_int_equal(ask_filtered("2d", NULL, (struct filter){ .has_uid = true, .uid = 1001 }), 10);
	assert_int_equal(ask_filtered("2d", NULL, (struct filter){ .pids = { { 150 }, 1 }, .children = true }), 40);
	assert_int_equal(ask_filtered("2d", NULL, (struct filter){ .pids = { { 200 }, 1 } }), 0);
	assert_true(profile->coverage.merged & MERGED_PROCESSES);
	assert_int_equal(ask_filtered("2d", NULL, (struct filter){ .pids = { { PID }, 1 } }), 40);
}

static void a_name_that_comes_after_its_samples_are_stored_reaches_them(void **state)
{
	struct image *image;

	start_with_app();
	image = station->image;
	run(PID, 60);
	/* The second minute is in another epoch. */
	station_suspend(station, DAY_S / 2);
	run(PID, 60);
	frame_site(image_frame(image, 0x210))->name = image_add_text(image, "better");
	frame_site(image_frame(image, 0x100))->place =
		image_add_place(image, (struct place){ image_add_text(image, "inlined"), 0, 7,
						       image_add_place(image, (struct place){ .line = 3 }) });
	station_wait(station, 1);
	restart(0);
	assert_int_equal(ask("1d", NULL), 120);
	assert_int_equal(profile->stacks.n, 1);
	assert_string_equal(leaf_name(), "better");
	assert_true(profile->functions.items[profile_function_at(profile, profile->stacks.items, 1)].inlined);
}

static void an_event_that_is_no_longer_sampled_can_still_be_asked_for(void **state)
{
	struct query query;
	struct complaint why;

	start_with_app();
	run(PID, 10);
	station_stop(station);
	station->events.all.events[0] = (struct event){ .name = "cycles", .frequency = 100 };
	start_with_app();
	run(PID, 5);
	assert_int_equal(ask_filtered("1h", NULL, (struct filter){ .event = "cpu-clock" }), 10);
	assert_true(profile->weighs_time && profile->period == SAMPLE_NS);
	assert_gap(0, GAP_OTHER_EVENTS, 10, 15);
	assert_int_equal(ask("1h", NULL), 5);
	assert_int_equal(profile->coverage.duration_ns, 5 * NS_PER_S);
	assert_gap(0, GAP_OTHER_EVENTS, 0, 10);

	query = station_query(station, "1h", NULL);
	STRING_SET(query.filter.event, "branches");
	assert_int_equal(query_timeline(&query, NULL, &why), -EINVAL);
	assert_contains(why.text, "no event named 'branches'");
}

static void a_large_brief_answer_keeps_every_total(void **state)
{
	uint64_t n_by_task = 0;
	struct query query;

	start_with_app();
	for (uint32_t pid = 200; pid < 210; pid++)
		station_spawn(station, 1, pid, "worker", 0);
	for (uint32_t i = 0; i < 60000; i++) {
		station_sample(station, (struct made_sample){ i % 11 == 10 ? PID : 200 + i % 11,
							      .addresses = { (1 + i / 11 % 3000) << 8 } });
		station_wait(station, i % 100 == 99);
	}
	query = station_query(station, "1h", NULL);
	query.is_brief = true;
	assert_int_equal(station_ask(station, &query), 60000);
	assert_int_equal(profile->stacks.n, 2 * 3000);
	assert_int_equal(profile->task_totals.n, 11);
	VEC_FOREACH(total, &profile->task_totals)
		n_by_task += total->samples;
	assert_int_equal(n_by_task, 60000);
	VEC_FOREACH(stack, &profile->stacks) {
		const struct profile_task *task = &profile->tasks.items[stack->task];
		bool is_alone = streq(profile_string(profile, task->process_name), "app");

		assert_int_equal(task->n_processes, is_alone ? 1 : 10);
		assert_int_equal(task->pid, is_alone ? PID : 0);
	}
}

static void a_fortnight_stays_under_the_cap_and_drops_the_oldest_first(void **state)
{
	unsigned short seed[3] = { 14 };
	uint64_t most_bytes = 0;

	station->limits.bytes = MIB;
	start_with_app();
	for (uint32_t minute = 0; minute < 14 * 24 * 60; minute += 5) {
		station_spawn(station, 1, 200 + minute % 1000, "job", 0);
		for (int i = 0; i < 100; i++)
			station_sample(station, (struct made_sample){ i % 2 ? PID : 200 + minute % 1000,
								      .addresses = { 1 + random_below(seed, 50),
										     1 + random_below(seed, 5000) } });
		station_wait(station, 300);
		most_bytes = MAX(most_bytes, station->keeper.report.n_bytes);
	}
	assert_in_range(most_bytes, MIB / 2, MIB);
	assert_in_range(ask("14d", NULL), 100 * DAY_S / 300, 100 * 6 * DAY_S / 300);
	assert_int_equal(profile->samples_taken, 100 * (profile->coverage.duration_ns / NS_PER_S / 300));
	assert_true(profile->coverage.ends_now && profile->coverage.n_gaps == 0);
	assert_int_equal(profile->coverage.oldest_wall_ns, station->keeper.report.oldest_wall_ns);
}

static void after_a_week_nothing_of_a_process_is_left(void **state)
{
	struct sql *store = &station->keeper.store;
	int64_t first_epoch;

	start_with_app();
	run(PID, 60);
	for (int day = 1; day <= 8; day++) {
		station_suspend(station, DAY_S - 120);
		run(1, 120);
		assert_int_equal(ask_filtered("9d", NULL, (struct filter){ .comm = "app" }), day < 7 ? 60 : 0);
	}
	first_epoch = SQL_GET(store, "SELECT min(epoch) FROM blocks");
	assert_true(first_epoch > 1);
	assert_int_equal(SQL_GET(store, "SELECT min(id) FROM epochs"), first_epoch);
	assert_int_equal(
		SQL_GET(store,
			"SELECT min(epoch) FROM (SELECT epoch FROM dictionaries UNION SELECT epoch FROM events)"),
		first_epoch);
}

static void a_batch_that_is_sent_twice_counts_once_and_one_that_skips_is_refused(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec first = {}, second = {}, third = {};
	struct byte_vec *batches[] = { &first, &second, &third };
	uint64_t at;

	start_with_app();
	at = station->history.begin_at;
	run(PID, 3);
	for (size_t i = 0; i < ARRAY_SIZE(batches); i++, at += NS_PER_S)
		assert_ok(batcher_pack(&station->batcher, &station->history,
				       batch_plan(&station->history, at, at + NS_PER_S, &(bool){ false }), batches[i]));
	assert_ok(keeper_write(&station->keeper, cursor_over(first.items, first.n)));
	assert_ok(keeper_write(&station->keeper, cursor_over(first.items, first.n)));
	assert_int_equal(keeper_write(&station->keeper, cursor_over(third.items, third.n)), -ESTALE);
	station->is_writing = false;
	restart(0);
	assert_int_equal(ask("1h", NULL), 1);
}

static void migrations_run_in_order_and_one_that_fails_changes_nothing(void **state)
{
	static const char *const migrations[] = { NULL, "ALTER TABLE blocks ADD extra INT",
						  "UPDATE blocks SET extra = 7", "Not SQL" };
	struct sql *store = &station->keeper.store;

	start_with_app();
	run(PID, 60);
	assert_int_equal(SQL_GET(store, "PRAGMA user_version"), 1);
	assert_int_not_equal(store_migrate(store, migrations, 4), 0);
	assert_int_equal(SQL_GET(store, "PRAGMA user_version"), 1);
	assert_ok(store_migrate(store, migrations, 3));
	assert_int_equal(SQL_GET(store, "SELECT min(extra) FROM blocks"), 7);
	restart(0);
	assert_int_equal(station->keeper.report.error, -STORE_TOO_NEW);
	station->is_writing = false;
}

static void any_damage_is_either_harmless_or_sets_the_store_aside(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec good = {};
	unsigned short seed[3] = { 7 };
	char path[PATH_MAX + 16];
	size_t n_set_aside = 0;

	start_with_app();
	for (int i = 0; i < 900; i++) {
		for (int k = 0; k < 10; k++)
			station_sample(station,
				       (struct made_sample){ PID, .addresses = { 1 + random_below(seed, 50),
										 1 + random_below(seed, 5000) } });
		station_wait(station, 1);
	}
	station_stop(station);
	snprintf(path, sizeof(path), "%s/" STORE_FILE_NAME, station->directory);
	assert_ok(read_file_at(AT_FDCWD, path, 16 * MIB, &good));
	for (int i = 0; i < 100; i++) {
		_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
		off_t offset = 100 + random_below(seed, (uint32_t)good.n - 200);
		char junk[64];

		ARRAY_FOREACH(byte, junk)
			*byte = (char)random_below(seed, 256);
		assert_ok(write_all(fd, good.items, good.n));
		assert_ok(i % 10 ? (int)(pwrite(fd, junk, sizeof(junk), offset) - (ssize_t)sizeof(junk))
				 : ftruncate(fd, offset));
		closep(&fd);
		station_start(station);
		n_set_aside += *station->keeper.report.set_aside != '\0';
		assert_int_equal(ask("1h", NULL), *station->keeper.report.set_aside ? 0 : 9000);
		station_stop(station);
	}
	assert_in_range(n_set_aside, 50, 100);
}

static void a_block_with_impossible_times_is_damage(void **state)
{
	static const char *const changes[] = {
		"end_ns = end_ns + 1",      "end_ns = end_ns + 86400000000000, step_s = 300",
		"step_s = 4000000000",      "wall_offset_s = 1 << 62",
		"wall_offset_s = -1 << 63",
	};
	struct sql *store = &station->keeper.store;
	struct complaint why;
	struct query query;
	char update[128];

	start_with_app();
	ARRAY_FOREACH(change, changes) {
		run(1, 310);
		restart(3600);
		assert_int_equal(ask("2h", NULL), 310);
		station->is_writing = false;
		snprintf(update, sizeof(update), "UPDATE blocks SET %s", *change);
		assert_ok(sqlite3_exec(store->db, update, NULL, NULL, NULL));
		query = station_query(station, "2h", NULL);
		assert_int_equal(query_timeline(&query, &(json_t *){ NULL }, &why), -EBADMSG);
		restart(0);
		assert_contains(station->keeper.report.set_aside, "damaged");
	}
}

static void a_member_without_rows_is_damage(void **state)
{
	_cleanup_(block_writer_done) struct block_writer writer = { .times = { 0, NS_PER_S, 0, 1 } };
	struct byte_vec blobs[N_BLOBS] = {};

	assert_ok(block_writer_add_member(&writer, (struct member_key){ .task = 1 }, &(uint32_t){ 0 }));
	assert_int_equal(block_writer_pack(&writer, blobs), -EBADMSG);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(a_wrong_clock_at_a_boot_costs_no_history_and_is_made_up_for_once_it_is_set),
	  TEST(history_that_a_pause_has_aged_is_hidden_at_once_and_dropped_later),
	  TEST(a_run_under_a_clock_that_is_behind_does_not_age_the_one_before),
	  TEST(a_gap_after_a_crash_does_not_claim_to_know_when_that_was),
	  TEST(the_resolution_falls_with_age_and_the_period_is_widened_to_it),
	  TEST(gaps_are_told_with_their_causes_and_left_out_of_rates),
	  TEST(after_a_suspend_the_last_ten_seconds_are_those_of_the_wall),
	  TEST(a_clock_set_forward_neither_ages_history_nor_moves_its_times),
	  TEST(a_time_that_the_clock_showed_twice_is_the_later_one_and_says_so),
	  TEST(a_run_whose_clock_begins_in_1970_still_comes_after_the_last),
	  TEST(a_process_stays_one_across_a_restart_and_a_reused_pid_is_two),
	  TEST(beyond_a_day_short_lives_are_merged_and_the_answer_says_so),
	  TEST(a_name_that_comes_after_its_samples_are_stored_reaches_them),
	  TEST(an_event_that_is_no_longer_sampled_can_still_be_asked_for), TEST(a_large_brief_answer_keeps_every_total),
	  TEST(a_fortnight_stays_under_the_cap_and_drops_the_oldest_first),
	  TEST(after_a_week_nothing_of_a_process_is_left),
	  TEST(a_batch_that_is_sent_twice_counts_once_and_one_that_skips_is_refused),
	  TEST(migrations_run_in_order_and_one_that_fails_changes_nothing),
	  TEST(any_damage_is_either_harmless_or_sets_the_store_aside), TEST(a_block_with_impossible_times_is_damage),
	  TEST(a_member_without_rows_is_damage));
