#include "daemon/store/database/migrations.h"

#include "daemon/store/database/store.h"

/* The conversion to version 2 writes with the functions of store.h. A later version that changes what they write must
 * leave it copies of them. */

DEFINE_HASH(move_hash, int64_t, int64_t); /* seconds, by epoch */

/* What places a block's run on the store's clock. */
struct origin {
	int64_t run;
	uint64_t boot_ns;
	char boot[BOOT_ID_SIZE];
};

static struct origin origin_of(struct sql *store, int64_t epoch)
{
	struct origin origin = {};

	SQL_FOREACH(row, store, "SELECT run, boot_ns, boot FROM epochs WHERE id = ?", SQL_INT(epoch)) {
		origin.run = sqlite3_column_int64(row, 0);
		origin.boot_ns = sql_unsigned(row, 1);
		sql_copy_text(row, 2, origin.boot, sizeof(origin.boot));
	}
	return origin;
}

/* How much of the pause between two blocks only the wall clock vouches for. */
static uint64_t unvouched_seconds(struct sql *store, const struct stored_block *earlier,
				  const struct stored_block *later)
{
	struct origin before = origin_of(store, earlier->epoch), after = origin_of(store, later->epoch);
	uint64_t pause_ns = later->times.begin_at - earlier->times.end_at;

	if (before.run == after.run || before.run == 0 || after.run == 0)
		return 0;
	if (*before.boot && streq(before.boot, after.boot))
		pause_ns = MIN(pause_ns, ns_minus(after.boot_ns, before.boot_ns));
	return pause_ns / NS_PER_S;
}

/* Version 1 took the pauses between runs from the wall clock. This moves earlier runs forward over what nothing else
 * vouches for. Their wall times stay, and so do the rows of their counts, which are most of the file. */
static void close_pauses(struct sql *store, struct stored_block_vec *blocks)
{
	_cleanup_(move_hash_done) struct move_hash moves = {};
	struct stored_block later = {};
	int64_t moved_s = 0;

	for (size_t i = blocks->n; i > 0; i--) {
		struct stored_block *block = &blocks->items[i - 1];

		if (i < blocks->n && block->epoch != later.epoch)
			moved_s += (int64_t)unvouched_seconds(store, block, &later);
		later = *block;
		block->times = block_times_shifted(block->times, moved_s);
		sql_note_errno(store, move_hash_put(&moves, block->epoch, moved_s));
	}
	HASH_FOREACH(move, &moves)
		SQL_RUN(store, "UPDATE epochs SET shift_s = shift_s + ?, boot_ns = boot_ns + ? WHERE id = ?",
			SQL_INT(move->value), SQL_INT(shifted(0, move->value)), SQL_INT(move->key));
}

static void convert_blocks(struct sql *store)
{
	_cleanup_(stored_block_vec_done) struct stored_block_vec blocks = {};
	bool has_skipped = false;

	SQL_FOREACH(row, store,
		    "SELECT begin_ns, end_ns, wall_offset_s, step_s, epoch, sleeps, tier, samples, 0, begin_ns, true"
		    " FROM blocks ORDER BY begin_ns") {
		struct stored_block block;

		if (!store_parse_block(row, &block) ||
		    (blocks.n > 0 && block.times.begin_at < VEC_LAST(&blocks).times.end_at)) {
			has_skipped = true;
			continue;
		}
		if (has_skipped && blocks.n > 0 && VEC_LAST(&blocks).times.end_at < block.times.begin_at)
			sql_note_errno(store, stored_block_vec_push(
						      &blocks, stored_block_lost(block, VEC_LAST(&blocks).times.end_at,
										 block.times.begin_at)));
		has_skipped = false;
		sql_note_errno(store, stored_block_vec_push(&blocks, block));
	}
	close_pauses(store, &blocks);
	store_replace_blocks(store, &blocks);
}

static void convert_epochs(struct sql *store)
{
	SQL_FOREACH(epoch, store, "SELECT id FROM epochs NOT INDEXED") {
		uint64_t sums[N_DICTIONARIES] = {};
		int64_t id = sqlite3_column_int64(epoch, 0);

		SQL_FOREACH(piece, store, "SELECT batch, tasks, code FROM dictionaries WHERE epoch = ?", SQL_INT(id))
			for (int kind = 0; kind < N_DICTIONARIES; kind++)
				sums[kind] +=
					store_piece_sum(id, sqlite3_column_int64(piece, 0), sql_blob(piece, 1 + kind));
		/* Every epoch has an event, so one without any shows as damaged. */
		SQL_RUN(store,
			"UPDATE epochs SET events = (SELECT max(count(*), 1) FROM events WHERE epoch = ?1),"
			" tasks_sum = ?2, code_sum = ?3 WHERE id = ?1",
			SQL_INT(id), SQL_INT(sums[DICTIONARY_TASKS]), SQL_INT(sums[DICTIONARY_CODE]));
	}
	SQL_RUN(store, "UPDATE epochs SET sum = row_sum(" EPOCH_FIELDS ")");
	SQL_RUN(store, "UPDATE events SET sum = row_sum(" EVENT_FIELDS ")");
}

/* It writes only the small tables, so that a large store needs little room for it. */
static void convert_to_version_2(struct sql *store)
{
	convert_blocks(store);
	convert_epochs(store);
	/* Version 1 marked a build as tried also when the attempt had failed. */
	SQL_RUN(store, "UPDATE builds SET tried = NULL WHERE tried NOT NULL");
}

/* Temporary tables hide those of the same name. */
int migrate_in_memory(struct sql *store)
{
	sql_execute(store,
		    "CREATE TEMP TABLE epochs AS SELECT *, 0 events, 0 tasks_sum, 0 code_sum, 0 sum FROM main.epochs;"
		    "CREATE TEMP TABLE events AS SELECT *, 0 sum FROM main.events;"
		    "CREATE TEMP TABLE blocks AS SELECT *, 0 previous_ns, 0 counts_key, 0 sum FROM main.blocks;"
		    "CREATE TEMP TABLE extent(id, begin_ns, end_ns, sum);");
	convert_blocks(store);
	convert_epochs(store);
	return store->error;
}

const struct migration migrations[STORE_VERSION] = {
	{
		"CREATE TABLE epochs(id INTEGER PRIMARY KEY, run INT, number INT, boot TEXT, boot_ns INT, shift_s INT,"
		" batches INT, ends_run INT);"
		"CREATE TABLE events(epoch INT, number INT, name TEXT, is_clock INT, period INT, PRIMARY KEY(epoch, "
		"number))"
		" WITHOUT ROWID;"
		"CREATE TABLE dictionaries(epoch INT, batch INT, tasks BLOB, code BLOB, PRIMARY KEY(epoch, batch));"
		"CREATE TABLE blocks(begin_ns INTEGER PRIMARY KEY, end_ns INT, wall_offset_s INT, step_s INT, epoch "
		"INT,"
		" sleeps INT, tier INT, samples INT);"
		"CREATE INDEX blocks_by_tier ON blocks(tier);"
		"CREATE TABLE counts(begin_ns INTEGER PRIMARY KEY, members BLOB, stacks BLOB, details BLOB);"
		"CREATE TABLE builds(path TEXT, build_id BLOB, link TEXT, checksum INT, has_symbols INT, last_epoch "
		"INT,"
		" tried INT, names BLOB, UNIQUE(path, build_id, link, checksum));",
		NULL,
	},
	{
		"ALTER TABLE epochs ADD events INT; ALTER TABLE epochs ADD tasks_sum INT;"
		"ALTER TABLE epochs ADD code_sum INT; ALTER TABLE epochs ADD sum INT;"
		"ALTER TABLE events ADD sum INT;"
		"ALTER TABLE dictionaries ADD sum INT;"
		"ALTER TABLE blocks ADD previous_ns INT; ALTER TABLE blocks ADD counts_key INT;"
		"ALTER TABLE blocks ADD sum INT;"
		"ALTER TABLE builds ADD failures INT; ALTER TABLE builds ADD failed_ns INT;"
		"CREATE TABLE extent(id INTEGER PRIMARY KEY, begin_ns INT, end_ns INT, sum INT);"
		/* Second copies, for salvage: one lost page of these tables would cost the blocks of many epochs. */
		"CREATE INDEX epochs_copy ON epochs(" EPOCH_FIELDS ", sum);"
		"CREATE INDEX events_copy ON events(" EVENT_FIELDS ", sum);",
		convert_to_version_2,
	},
};
