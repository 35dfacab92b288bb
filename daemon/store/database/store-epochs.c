/* The epochs of store.h, with their events and dictionaries. */

#include "daemon/store/code-dictionary.h"
#include "daemon/store/database/store.h"
#include "daemon/store/task-dictionary.h"

#define CLOCK_READING_ERROR_NS (3 * NS_PER_MS)

#define EPOCH_ROW EPOCH_FIELDS ", " IS_SOUND(EPOCH_FIELDS)

static bool parse_epoch(sqlite3_stmt *row, struct stored_epoch *ret)
{
	*ret = (struct stored_epoch){
		.id = sqlite3_column_int64(row, 0),
		.run = sqlite3_column_int64(row, 1),
		.number = sqlite3_column_int64(row, 2),
		.boot_ns = sql_unsigned(row, 4),
		.shift_s = sqlite3_column_int64(row, 5),
		.n_batches = sqlite3_column_int64(row, 6),
		.ends_run = sql_unsigned(row, 7) != 0,
		.n_events = sqlite3_column_int64(row, 8),
		.sums = { sql_unsigned(row, 9), sql_unsigned(row, 10) },
	};
	sql_copy_text(row, 3, ret->boot, sizeof(ret->boot));
	return sql_unsigned(row, 11) != 0 && offset_is_sound(ret->shift_s);
}

int store_read_epoch(struct sql *store, int64_t id, struct stored_epoch *ret)
{
	SQL_FOREACH(row, store, "SELECT " EPOCH_ROW " FROM epochs WHERE id = ?", SQL_INT(id))
		if (parse_epoch(row, ret))
			return 0;
	*ret = (struct stored_epoch){};
	return sql_note_errno(store, -EBADMSG);
}

void store_write_epoch(struct sql *store, const struct stored_epoch *epoch)
{
	SQL_RUN(store, "REPLACE INTO epochs VALUES(" WITH_SUM("?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11") ")",
		SQL_INT(epoch->id), SQL_INT(epoch->run), SQL_INT(epoch->number), SQL_TEXT(epoch->boot),
		SQL_INT(epoch->boot_ns), SQL_INT(epoch->shift_s), SQL_INT(epoch->n_batches), SQL_INT(epoch->ends_run),
		SQL_INT(epoch->n_events), SQL_INT(epoch->sums[DICTIONARY_TASKS]),
		SQL_INT(epoch->sums[DICTIONARY_CODE]));
}

uint32_t store_list_events(struct sql *store, const struct stored_epoch *epoch, struct stored_event ret[EVENTS_MAX])
{
	uint32_t set = 0;

	SQL_FOREACH(row, store,
		    "SELECT number, name, is_clock, period FROM events WHERE epoch = ? AND " IS_SOUND(EVENT_FIELDS),
		    SQL_INT(epoch->id)) {
		uint64_t number = sql_unsigned(row, 0), measure = sql_unsigned(row, 2);

		if (number >= EVENTS_MAX)
			continue;
		set |= UINT32_C(1) << number;
		STRING_SET(ret[number].name, (const char *)sqlite3_column_text(row, 1) ?: "");
		ret[number].measure = measure < N_STORED_MEASURES ? (enum measure)measure : MEASURE_COUNT;
		ret[number].period = sql_unsigned(row, 3);
	}
	if (__builtin_popcount(set) != epoch->n_events)
		sql_note_errno(store, -EBADMSG);
	return set;
}

int store_find_event(struct sql *store, const struct stored_epoch *epoch, const char *name, struct stored_event *ret)
{
	struct stored_event events[EVENTS_MAX];
	uint32_t set = store_list_events(store, epoch, events);

	for (int number = EVENTS_MAX - 1; number >= 0; number--)
		if ((set >> number & 1) && streq(events[number].name, name)) {
			*ret = events[number];
			return number;
		}
	return -1;
}

void store_write_event(struct sql *store, int64_t epoch, int number, const struct stored_event *event)
{
	SQL_RUN(store, "INSERT INTO events VALUES(" WITH_SUM("?1, ?2, ?3, ?4, ?5") ")", SQL_INT(epoch), SQL_INT(number),
		SQL_TEXT(event->name), SQL_INT(event->measure), SQL_INT(event->period));
}

static int64_t seconds_up(uint64_t difference_ns)
{
	int64_t ns = (int64_t)difference_ns, second = NS_PER_S;

	return ns / second + (ns % second > 0);
}

/* These two pass over damaged rows, so that a query can place what is left. */

static bool find_last_epoch(struct sql *store, struct stored_epoch *ret)
{
	SQL_FOREACH(row, store, "SELECT " EPOCH_ROW " FROM epochs ORDER BY id DESC")
		if (parse_epoch(row, ret))
			return true;
	return false;
}

static bool find_last_block(struct sql *store, struct stored_block *ret)
{
	SQL_FOREACH(row, store, "SELECT " BLOCK_ROW " FROM blocks ORDER BY begin_ns DESC")
		if (store_parse_block(row, ret))
			return true;
	return false;
}

int64_t store_shift_of(struct sql *store, const struct run *run)
{
	int64_t right_after_s, by_boot_s;
	struct stored_block last;
	struct stored_epoch epoch;
	bool wall_overlaps;

	SQL_FOREACH(row, store, "SELECT " EPOCH_ROW " FROM epochs WHERE run = ?", SQL_INT(run->id))
		if (parse_epoch(row, &epoch))
			return epoch.shift_s;
	if (!find_last_block(store, &last))
		return 0;

	/* From one boot to the next, not even the uptime has passed for certain: a container gets a new boot id at each
	 * start, and a store can be copied to another machine. */
	right_after_s = seconds_up(last.times.end_at - run->begin_at);
	if (!*run->boot || !find_last_epoch(store, &epoch) || !streq(epoch.boot, run->boot))
		return right_after_s;

	/* Two daemons can overlap. But a machine that is restored from a snapshot keeps its boot id while its boot
	 * clock goes back, so an overlap needs the wall clock to agree. */
	by_boot_s = seconds_up(epoch.boot_ns - run->boot_at - CLOCK_READING_ERROR_NS);
	wall_overlaps =
		shifted(run->begin_at, run->first_wall_offset_s) < shifted(last.times.end_at, last.times.wall_offset_s);
	return wall_overlaps ? by_boot_s : MAX(by_boot_s, right_after_s);
}

uint64_t store_piece_sum(int64_t epoch, int64_t batch, struct cursor blob)
{
	return XXH3_64bits_withSeed(blob.at, blob.left, pair_key((uint32_t)epoch, (uint32_t)batch));
}

void store_write_piece(struct sql *store, struct stored_epoch *epoch, int64_t batch,
		       const struct cursor blobs[N_DICTIONARIES])
{
	SQL_RUN(store, "INSERT INTO dictionaries VALUES(?1, ?2, ?3, ?4, row_sum(?1, ?2))", SQL_INT(epoch->id),
		SQL_INT(batch), SQL_BLOB(blobs[0].at, blobs[0].left), SQL_BLOB(blobs[1].at, blobs[1].left));
	for (int kind = 0; kind < N_DICTIONARIES; kind++)
		epoch->sums[kind] += store_piece_sum(epoch->id, batch, blobs[kind]);
}

/* Appends the pieces from `first_batch` on, and returns their sum. */
static uint64_t read_pieces(struct sql *store, int64_t epoch, int64_t first_batch, enum dictionary kind,
			    struct columns *out)
{
	static const char *const selections[N_DICTIONARIES] = {
		"SELECT batch, tasks FROM dictionaries WHERE epoch = ? AND batch >= ? ORDER BY batch",
		"SELECT batch, code FROM dictionaries WHERE epoch = ? AND batch >= ? ORDER BY batch",
	};
	uint64_t sum = 0;

	SQL_FOREACH(row, store, selections[kind], SQL_INT(epoch), SQL_INT(first_batch)) {
		struct cursor blob = sql_blob(row, 1);

		sum += store_piece_sum(epoch, sqlite3_column_int64(row, 0), blob);
		sql_note_errno(store, columns_unpack(blob, out));
	}
	return sum;
}

/* A piece that is missing here stays in the epoch's sums, so joining cannot hide its loss. */
void store_join_pieces(struct sql *store, struct stored_epoch *epoch, int64_t first_batch)
{
	_cleanup_(byte_vec_done) struct byte_vec tasks = {}, code = {};
	struct byte_vec *packed[N_DICTIONARIES] = { &tasks, &code };

	for (enum dictionary kind = 0; kind < N_DICTIONARIES; kind++) {
		_cleanup_(columns_done) struct columns columns = {};

		epoch->sums[kind] -= read_pieces(store, epoch->id, first_batch, kind, &columns);
		if (store->error == 0)
			sql_note_errno(store, columns_pack(&columns, PACK_TIGHT, packed[kind]));
	}
	SQL_RUN(store, "DELETE FROM dictionaries WHERE epoch = ? AND batch >= ?", SQL_INT(epoch->id),
		SQL_INT(first_batch));
	store_write_piece(store, epoch, first_batch,
			  (struct cursor[]){ cursor_over(tasks.items, tasks.n), cursor_over(code.items, code.n) });
}

int store_read_columns(struct sql *store, int64_t id, enum dictionary kind, struct columns *out)
{
	struct stored_epoch epoch;

	if (store_read_epoch(store, id, &epoch) == 0 && read_pieces(store, id, 0, kind, out) != epoch.sums[kind])
		sql_note_errno(store, -EBADMSG);
	return store->error;
}

int store_read_dictionary(struct sql *store, int64_t epoch, enum dictionary kind, struct segment *segment)
{
	_cleanup_(columns_done) struct columns columns = {};

	if (store_read_columns(store, epoch, kind, &columns) < 0)
		return store->error;
	if (kind == DICTIONARY_TASKS)
		return sql_note_errno(store, task_dictionary_read(&columns, segment));
	return sql_note_errno(store, code_dictionary_read(&columns, segment));
}
