#include "daemon/store/writer/repair.h"

#include "daemon/store/database/late-names.h"

#define IS_LOST "tier = " STRINGIFY(TIER_LOST)

static const char lost_so_far[] =
	"SELECT total(end_ns - begin_ns) FROM blocks WHERE " IS_LOST " AND " IS_SOUND(BLOCK_FIELDS);

struct checker {
	struct sql *store;
	enum scrutiny scrutiny;

	int64_t epoch;
	bool is_epoch_sound;
	size_t n_tasks, n_stacks;

	struct block_reader reader;
	struct byte_vec blobs[N_BLOBS];
	struct byte_vec has_rows; /* by member */
};

static void checker_done(struct checker *checker)
{
	block_reader_done(&checker->reader);
	ARRAY_FOREACH(blob, checker->blobs)
		byte_vec_done(blob);
	byte_vec_done(&checker->has_rows);
}

static void check_dictionaries(struct checker *checker)
{
	_cleanup_(segment_done) struct segment segment = {};

	for (enum dictionary kind = 0; kind < N_DICTIONARIES; kind++) {
		_cleanup_(columns_done) struct columns columns = {};

		if (checker->scrutiny == CHECK_CONTENTS)
			store_read_dictionary(checker->store, checker->epoch, kind, &segment);
		else
			store_read_columns(checker->store, checker->epoch, kind, &columns);
	}
	checker->n_tasks = segment.tasks.n;
	checker->n_stacks = segment.stacks.nodes.n;
}

/* An epoch that is damaged keeps its row if that is sound, since it places the run on the store's clock. */
static bool check_epoch(struct checker *checker)
{
	struct sql *store = checker->store;
	struct stored_epoch epoch;

	store_read_epoch(store, checker->epoch, &epoch);
	if (sql_skip_damage(store))
		return false;
	store_find_event(store, &epoch, "", &(struct stored_event){});
	check_dictionaries(checker);
	if (!sql_skip_damage(store))
		return true;
	epoch.n_batches = EPOCH_CLOSED;
	epoch.n_events = 0;
	memset(epoch.sums, 0, sizeof(epoch.sums));
	store_write_epoch(store, &epoch);
	return false;
}

static int note_row(void *userdata, const struct block_row *row)
{
	struct checker *checker = userdata;

	checker->has_rows.items[row->member] = true;
	return 0;
}

static int decode_block(struct checker *checker, const struct stored_block *block, const struct cursor blobs[N_BLOBS])
{
	struct block_reader *reader = &checker->reader;
	int r = block_reader_open(reader, block->times, blobs[BLOB_MEMBERS], checker->n_tasks);

	if (r < 0)
		return r;
	checker->has_rows.n = 0;
	r = byte_vec_extend_to(&checker->has_rows, reader->members.n);
	if (r < 0)
		return r;
	r = block_reader_visit_rows(reader, blobs[BLOB_STACKS], blobs[BLOB_ROWS], checker->n_stacks, note_row, checker);
	if (r < 0)
		return r;
	/* Such a block could not be joined. */
	return memchr(checker->has_rows.items, false, checker->has_rows.n) ? -EBADMSG : 0;
}

static bool check_block(struct checker *checker, const struct stored_block *block)
{
	struct sql *store = checker->store;
	struct cursor blobs[N_BLOBS];

	if (block->epoch != checker->epoch) {
		checker->epoch = block->epoch;
		checker->is_epoch_sound = check_epoch(checker);
	}
	if (!checker->is_epoch_sound)
		return false;
	for (enum block_blob kind = 0; kind < N_BLOBS; kind++) {
		_cleanup_(columns_done) struct columns columns = {};

		blobs[kind] = store_read_blob(store, block->counts_key, kind, &checker->blobs[kind]);
		if (checker->scrutiny == CHECK_SUMS)
			sql_note_errno(store, columns_unpack(blobs[kind], &columns));
	}
	if (store->error == 0 && checker->scrutiny == CHECK_CONTENTS)
		sql_note_errno(store, decode_block(checker, block, blobs));
	return !sql_skip_damage(store);
}

static void delete_damaged(struct sql *store, const char *statement)
{
	SQL_RUN(store, statement);
	if (store->error == 0 && sqlite3_changes(store->db) > 0)
		store->met_damage = true;
}

static void delete_strays(struct sql *store)
{
	delete_damaged(store, "DELETE FROM epochs WHERE NOT " IS_SOUND(EPOCH_FIELDS));
	delete_damaged(store, "DELETE FROM events WHERE NOT " IS_SOUND(
				      EVENT_FIELDS) " OR epoch NOT IN (SELECT id FROM epochs WHERE batches >= 0)");
	delete_damaged(store, "DELETE FROM dictionaries WHERE epoch NOT IN (SELECT id FROM epochs WHERE batches >= 0)");
}

static void repair_late_names(struct sql *store)
{
	SQL_FOREACH(row, store, "SELECT rowid, names FROM builds WHERE length(names) > 0") {
		_cleanup_(segment_done) struct segment read = {};

		sql_note_errno(store, late_names_unpack(sql_blob(row, 1), &read.images));
		if (sql_skip_damage(store))
			SQL_RUN(store, "UPDATE builds SET names = NULL, tried = NULL WHERE rowid = ?",
				SQL_INT(sqlite3_column_int64(row, 0)));
	}
}

int store_repair(struct sql *store, enum scrutiny scrutiny, struct repairs *out)
{
	_cleanup_(checker_done) struct checker checker = { .store = store, .scrutiny = scrutiny };
	_cleanup_(stored_block_vec_done) struct stored_block_vec blocks = {};
	uint64_t known_lost_ns, lost_ns = 0;
	int r;

	store->met_damage = false;
	SQL_RUN(store, "BEGIN IMMEDIATE");
	known_lost_ns = (uint64_t)SQL_GET(store, lost_so_far);
	store_list_blocks(store, &blocks);
	VEC_FOREACH(block, &blocks) {
		if (store->error < 0)
			break;
		if (block->tier != TIER_LOST && !check_block(&checker, block))
			*block = stored_block_lost(*block, block->times.begin_at, block->times.end_at);
		if (block->tier == TIER_LOST)
			lost_ns += block->times.end_at - block->times.begin_at;
	}
	delete_strays(store);
	repair_late_names(store);
	if (store->met_damage) {
		store_replace_blocks(store, &blocks);
		SQL_RUN(store,
			"DELETE FROM counts WHERE begin_ns NOT IN (SELECT counts_key FROM blocks WHERE NOT " IS_LOST
			")");
	}
	r = sql_end_transaction(store);
	if (r < 0 || !store->met_damage)
		return r;
	out->found_damage = true;
	out->lost_ns += ns_minus(lost_ns, known_lost_ns);
	return 0;
}
