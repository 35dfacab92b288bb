#include "tests/unit/support/store-test.h"

static void a_batch_that_is_sent_twice_counts_once_and_one_that_skips_is_refused(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec first = {}, second = {}, third = {};
	struct byte_vec *batches[] = { &first, &second, &third };
	_cleanup_(batcher_start_over) struct batcher batcher;
	uint64_t at;

	batcher_init(&batcher, &station->events.all, station->limits.bytes);
	start_with_app();
	at = station->history->begin_at;
	run(PID, 3);
	for (size_t i = 0; i < ARRAY_SIZE(batches); i++, at += NS_PER_S)
		assert_ok(batcher_pack(
			&batcher, station->history,
			batch_plan(station->history, &station->events.all, at, at + NS_PER_S, &(bool){ false }),
			batches[i]));
	assert_ok(writer_write(&station->writer, cursor_over(first.items, first.n)));
	assert_ok(writer_write(&station->writer, cursor_over(first.items, first.n)));
	assert_int_equal(writer_write(&station->writer, cursor_over(third.items, third.n)), -STORE_OUT_OF_STEP);
	station->is_writing = false;
	restart(0);
	assert_int_equal(ask("1h", NULL), 1);
}

static void a_change_that_sqlite_refuses_leaves_the_store_as_it_was(void **state)
{
	struct writer *writer = &station->writer;

	start_with_app();
	run(PID, 61);
	assert_ok(sql_execute(&writer->store, "CREATE UNIQUE INDEX one_only ON counts(begin_ns > 0)"));
	run(PID, 10);
	capture_log();
	station->bed.pipeline.chores.next_ns = 0;
	pass_run(&station->bed.pipeline);
	testbed_settle(&station->bed);
	assert_int_equal(writer->report.error, -SQL_REFUSED);
	assert_contains(captured_log, "SQLite refuses a change");
	assert_contains(writer->report.refusal, "UNIQUE constraint failed");
	assert_int_equal(writer->report.n_repairs, 0);
	station->is_writing = false;
	restart(0);
	station->is_writing = false;
	assert_int_equal(ask("1h", NULL), 60);
}

static void a_block_with_impossible_times_is_a_gap_whatever_its_checksum(void **state)
{
	static const char *const changes[] = {
		"end_ns = end_ns + 86400000000000, step_s = 300",
		"step_s = 4000000000",
		"wall_offset_s = 1 << 62",
		"wall_offset_s = -1 << 63",
	};
	struct sql *store = &station->writer.store;
	char update[256];

	start_with_app();
	run(1, 1200);
	restart(0);
	ARRAY_FOREACH(change, changes) {
		int64_t n_lost = change - changes + 1;

		snprintf(update, sizeof(update),
			 "UPDATE blocks SET %s WHERE begin_ns = (SELECT min(begin_ns) FROM blocks WHERE tier = 1)",
			 *change);
		assert_ok(sql_execute(store, update));
		assert_ok(sql_execute(store, "UPDATE blocks SET sum = row_sum(" BLOCK_FIELDS ")"));
		assert_int_equal(ask("2h", NULL), 1200 - 60 * n_lost);
		station->is_writing = false;
		restart(0);
		assert_int_equal(station->writer.report.lost_ns, 60 * NS_PER_S);
		assert_int_equal(ask("2h", NULL), 1200 - 60 * n_lost);
		assert_gap(0, GAP_DAMAGED, 600, 600 + 60 * n_lost);
	}
}

static void a_member_without_rows_is_damage(void **state)
{
	_cleanup_(block_writer_done) struct block_writer writer;
	struct byte_vec blobs[N_BLOBS] = {};

	block_writer_init(&writer, (struct block_times){ 0, NS_PER_S, 0, 1 });
	assert_ok(block_writer_add_member(&writer, (struct member_key){ .task = 1 }, &(uint32_t){ 0 }));
	assert_int_equal(block_writer_pack(&writer, blobs), -EBADMSG);
}

RUN_TESTS(TEST(a_batch_that_is_sent_twice_counts_once_and_one_that_skips_is_refused),
	  TEST(a_change_that_sqlite_refuses_leaves_the_store_as_it_was),
	  TEST(a_block_with_impossible_times_is_a_gap_whatever_its_checksum), TEST(a_member_without_rows_is_damage));
