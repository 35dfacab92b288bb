#include <fcntl.h>
#include <sys/stat.h>

#include "common/io.h"
#include "tests/unit/support/store-test.h"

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

RUN_TESTS(TEST(a_batch_that_is_sent_twice_counts_once_and_one_that_skips_is_refused),
	  TEST(migrations_run_in_order_and_one_that_fails_changes_nothing),
	  TEST(any_damage_is_either_harmless_or_sets_the_store_aside), TEST(a_block_with_impossible_times_is_damage),
	  TEST(a_member_without_rows_is_damage));
