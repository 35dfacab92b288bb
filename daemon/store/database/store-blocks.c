/* The chain of blocks of store.h, and their counts. */

#include "daemon/store/database/store.h"

static const char *const blob_names[N_BLOBS] = { "members", "stacks", "details" };

struct extent store_read_extent(struct sql *store)
{
	SQL_FOREACH(row, store, "SELECT " EXTENT_FIELDS " FROM extent WHERE id = 1 AND " IS_SOUND(EXTENT_FIELDS))
		return (struct extent){ sql_unsigned(row, 0), sql_unsigned(row, 1) };
	sql_note_errno(store, -EBADMSG);
	return (struct extent){};
}

void store_write_extent(struct sql *store, struct extent extent)
{
	SQL_RUN(store, "REPLACE INTO extent VALUES(1, " WITH_SUM("?1, ?2") ")", SQL_INT(extent.begin_ns),
		SQL_INT(extent.end_ns));
}

static bool times_are_sound(const struct block_times *times)
{
	return times->step_s > 0 && times->step_s < BLOCK_STEPS_MAX && times->begin_at >= BLOCK_STEPS_MAX * NS_PER_S &&
	       times->begin_at < times->end_at && times->end_at <= INT64_MAX && offset_is_sound(times->wall_offset_s);
}

bool store_parse_block(sqlite3_stmt *row, struct stored_block *ret)
{
	*ret = (struct stored_block){
		.times = { sql_unsigned(row, 0), sql_unsigned(row, 1), sqlite3_column_int64(row, 2),
			   (uint32_t)sql_unsigned(row, 3) },
		.epoch = sqlite3_column_int64(row, 4),
		.n_sleeps = (uint32_t)sql_unsigned(row, 5),
		.tier = (uint32_t)sql_unsigned(row, 6),
		.n_samples = sql_unsigned(row, 7),
		.previous_ns = sql_unsigned(row, 8),
		.counts_key = sqlite3_column_int64(row, 9),
	};
	if (!sql_unsigned(row, 10) || !times_are_sound(&ret->times) || ret->epoch <= 0 ||
	    ret->previous_ns > ret->times.begin_at)
		return false;
	/* Whatever its own steps are, a block must fit into those of any tier. */
	return ret->tier == TIER_LOST || ret->times.end_at - ret->times.begin_at < (BLOCK_STEPS_MAX - 1) * NS_PER_S;
}

struct stored_block store_block_of(struct sql *store, sqlite3_stmt *row)
{
	struct stored_block block;

	if (store_parse_block(row, &block))
		return block;
	sql_note_errno(store, -EBADMSG);
	return (struct stored_block){ .times = { .end_at = 1, .step_s = 1 } };
}

bool store_first_block(struct sql *store, struct stored_block *ret)
{
	struct extent extent = store_read_extent(store);
	uint64_t begin_ns = extent.end_ns;

	SQL_FOREACH(row, store, "SELECT " BLOCK_ROW " FROM blocks ORDER BY begin_ns LIMIT 1") {
		*ret = store_block_of(store, row);
		begin_ns = ret->previous_ns;
	}
	if (begin_ns != extent.begin_ns)
		sql_note_errno(store, -EBADMSG);
	return store->error == 0 && begin_ns != extent.end_ns;
}

bool store_last_block(struct sql *store, struct stored_block *ret)
{
	struct extent extent = store_read_extent(store);
	uint64_t end_ns = extent.begin_ns;

	SQL_FOREACH(row, store, "SELECT " BLOCK_ROW " FROM blocks ORDER BY begin_ns DESC LIMIT 1") {
		*ret = store_block_of(store, row);
		end_ns = ret->times.end_at;
	}
	if (end_ns != extent.end_ns)
		sql_note_errno(store, -EBADMSG);
	return store->error == 0 && end_ns != extent.begin_ns;
}

struct stored_block stored_block_lost(struct stored_block neighbour, uint64_t begin_ns, uint64_t end_ns)
{
	return (struct stored_block){ .times = { begin_ns, end_ns, neighbour.times.wall_offset_s, 1 },
				      .epoch = neighbour.epoch,
				      .n_sleeps = neighbour.n_sleeps,
				      .tier = TIER_LOST };
}

static void list_lost(struct sql *store, struct stored_block lost, struct stored_block_vec *out)
{
	store->met_damage = true;
	if (times_are_sound(&lost.times))
		sql_note_errno(store, stored_block_vec_push(out, lost));
}

int store_list_blocks(struct sql *store, struct stored_block_vec *out)
{
	struct stored_block last = { .epoch = 1 };
	struct extent extent;
	uint64_t end_ns;
	bool has_extent;

	if (store->error < 0)
		return store->error;
	extent = store_read_extent(store);
	has_extent = !sql_skip_damage(store);
	end_ns = extent.begin_ns;
	SQL_FOREACH(row, store, "SELECT " BLOCK_ROW " FROM blocks ORDER BY begin_ns") {
		struct stored_block block;

		if (!store_parse_block(row, &block) || block.times.begin_at < end_ns) {
			store->met_damage = true;
			continue;
		}
		/* What is missing belongs to this block's run if it ends where this begins. */
		if (out->n == 0 || block.previous_ns == block.times.begin_at)
			last = block;
		if (block.previous_ns != end_ns)
			list_lost(store, stored_block_lost(last, end_ns, block.previous_ns), out);
		sql_note_errno(store, stored_block_vec_push(out, block));
		end_ns = block.times.end_at;
		last = block;
	}
	if (has_extent && end_ns != extent.end_ns)
		list_lost(store, stored_block_lost(last, end_ns, extent.end_ns), out);
	return store->error;
}

/* Selecting one blob of a row would read those before it. */
struct cursor store_read_blob(struct sql *store, int64_t counts_key, enum block_blob kind, struct byte_vec *buffer)
{
	sqlite3_blob *blob = NULL;
	int size = 0, result;

	buffer->n = 0;
	if (store->error < 0)
		return (struct cursor){};
	result = sqlite3_blob_open(store->db, "main", "counts", blob_names[kind], counts_key, false, &blob);
	/* There is no such row, or it has no blob there. */
	if (result == SQLITE_ERROR)
		sql_note_errno(store, -EBADMSG);
	if (sql_note(store, result) == 0)
		size = sqlite3_blob_bytes(blob);
	if (size > 0 && sql_note_errno(store, byte_vec_reserve(buffer, (size_t)size)) == 0)
		sql_note(store, sqlite3_blob_read(blob, buffer->items, size, 0));
	sqlite3_blob_close(blob);
	return cursor_over(buffer->items, store->error ? 0 : (size_t)size);
}

static void write_row(struct sql *store, const struct stored_block *block)
{
	const struct block_times *times = &block->times;

	SQL_RUN(store, "INSERT INTO blocks VALUES(" WITH_SUM("?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10") ")",
		SQL_INT(times->begin_at), SQL_INT(times->end_at), SQL_INT(times->wall_offset_s), SQL_INT(times->step_s),
		SQL_INT(block->epoch), SQL_INT(block->n_sleeps), SQL_INT(block->tier), SQL_INT(block->n_samples),
		SQL_INT(block->previous_ns), SQL_INT(block->counts_key));
}

void store_write_block(struct sql *store, const struct stored_block *block, const struct cursor blobs[N_BLOBS])
{
	write_row(store, block);
	if (block->tier != TIER_LOST)
		SQL_RUN(store, "INSERT INTO counts VALUES(?, ?, ?, ?)", SQL_INT(block->counts_key),
			SQL_BLOB(blobs[0].at, blobs[0].left), SQL_BLOB(blobs[1].at, blobs[1].left),
			SQL_BLOB(blobs[2].at, blobs[2].left));
}

void store_delete_block(struct sql *store, const struct stored_block *block)
{
	SQL_RUN(store, "DELETE FROM blocks WHERE begin_ns = ?", SQL_INT(block->times.begin_at));
	if (store->error == 0 && sqlite3_changes(store->db) != 1)
		sql_note_errno(store, -EBADMSG);
	if (block->tier != TIER_LOST)
		SQL_RUN(store, "DELETE FROM counts WHERE begin_ns = ?", SQL_INT(block->counts_key));
}

void store_append_block(struct sql *store, struct stored_block block, const struct cursor blobs[N_BLOBS])
{
	struct extent extent = store_read_extent(store);

	if (extent.begin_ns == extent.end_ns)
		extent.begin_ns = extent.end_ns = block.times.begin_at;
	block.previous_ns = extent.end_ns;
	block.counts_key = (int64_t)block.times.begin_at;
	store_write_block(store, &block, blobs);
	store_write_extent(store, (struct extent){ extent.begin_ns, block.times.end_at });
}

void store_replace_blocks(struct sql *store, const struct stored_block_vec *blocks)
{
	struct extent extent = {};

	if (blocks->n > 0)
		extent.begin_ns = extent.end_ns = blocks->items[0].times.begin_at;
	SQL_RUN(store, "DELETE FROM blocks");
	VEC_FOREACH(block, blocks) {
		block->previous_ns = extent.end_ns;
		write_row(store, block);
		extent.end_ns = block->times.end_at;
	}
	SQL_RUN(store, "DELETE FROM extent");
	store_write_extent(store, extent);
}
