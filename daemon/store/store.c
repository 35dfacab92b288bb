#include "daemon/store/store.h"

#include <endian.h>
#include <event2/http.h>
#include <fcntl.h>

#include "daemon/store/code-dictionary.h"
#include "daemon/store/task-dictionary.h"

#define APPLICATION_ID 0x70726664 /* "prfd" */
#define BUSY_TIMEOUT_MS 5000
#define CLOCK_READING_ERROR_NS (3 * NS_PER_MS)

/* In SQLite's header. */
#define VERSION_OFFSET 60
#define APPLICATION_ID_OFFSET 68

/* A released entry never changes. A new format is a new entry, and a new sample in tests/stores. */
static const char *const released_migrations[] = {
	"CREATE TABLE epochs(id INTEGER PRIMARY KEY, run INT, number INT, boot TEXT, boot_ns INT, shift_s INT,"
	" batches INT, ends_run INT);"
	"CREATE TABLE events(epoch INT, number INT, name TEXT, is_clock INT, period INT, PRIMARY KEY(epoch, number))"
	" WITHOUT ROWID;"
	"CREATE TABLE dictionaries(epoch INT, batch INT, tasks BLOB, code BLOB, PRIMARY KEY(epoch, batch));"
	"CREATE TABLE blocks(begin_ns INTEGER PRIMARY KEY, end_ns INT, wall_offset_s INT, step_s INT, epoch INT,"
	" sleeps INT, tier INT, samples INT);"
	"CREATE INDEX blocks_by_tier ON blocks(tier);"
	"CREATE TABLE counts(begin_ns INTEGER PRIMARY KEY, members BLOB, stacks BLOB, details BLOB);"
	"CREATE TABLE builds(path TEXT, build_id BLOB, link TEXT, checksum INT, has_symbols INT, last_epoch INT,"
	" tried INT, names BLOB, UNIQUE(path, build_id, link, checksum));",
};

#define VERSION ((int)ARRAY_SIZE(released_migrations))

/* Most blocks take a few KiB, so larger pages would be half empty. The log is kept short for the same reason. */
static const char owner_settings[] = "PRAGMA page_size = 1024; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;"
				     "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 24;"
				     "PRAGMA journal_size_limit = 32768; PRAGMA secure_delete = FAST;";

static const char *const blob_names[N_BLOBS] = { "members", "stacks", "details" };

static int path_of(const char *directory, const char *name, const char *suffix, char ret[PATH_MAX])
{
	return snprintf(ret, PATH_MAX, "%s/%s%s", directory, name, suffix) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* Even a reader makes SQLite write files beside the database. */
static int check_header(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	uint32_t words[APPLICATION_ID_OFFSET / 4 + 1];

	if (pread(fd, words, sizeof(words), 0) != sizeof(words) ||
	    be32toh(words[APPLICATION_ID_OFFSET / 4]) != APPLICATION_ID)
		return 0;
	return be32toh(words[VERSION_OFFSET / 4]) > VERSION ? -STORE_TOO_NEW : 0;
}

int store_check_release(const char *directory)
{
	char path[PATH_MAX];

	return path_of(directory, STORE_FILE_NAME, "", path) < 0 ? 0 : check_header(path);
}

static int check_version(struct sql *store, enum store_access access)
{
	int64_t version = SQL_GET(store, "PRAGMA user_version"), id = SQL_GET(store, "PRAGMA application_id");

	if (version < 0 ||
	    (id != APPLICATION_ID && (version != 0 || SQL_GET(store, "SELECT count(*) FROM sqlite_schema") > 0)))
		return sql_note_errno(store, -EBADMSG);
	return sql_note_errno(store, version > VERSION                          ? -STORE_TOO_NEW
				     : version < VERSION && access != STORE_OWN ? -ENODATA
										: 0);
}

static int connect_to(struct sql *store, const char *path, const char *options, enum store_access access)
{
	static const int flags[] = { SQLITE_OPEN_READONLY, SQLITE_OPEN_READWRITE,
				     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE };
	_cleanup_free_ char *encoded = evhttp_uriencode(path, -1, false), *uri = NULL;

	sql_close(store);
	if (!encoded || asprintf(&uri, "file:%s%s", encoded, options) < 0)
		return -ENOMEM;
	if (sql_note(store,
		     sqlite3_open_v2(uri, &store->db, flags[access] | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL)))
		return store->error;
	/* Until it is known to be ours and sound. */
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
	sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	SQL_RUN(store, "PRAGMA cache_size = -256");
	/* The service may not write in /tmp. */
	SQL_RUN(store, "PRAGMA temp_store = MEMORY");
	return check_version(store, access);
}

int store_migrate(struct sql *store, const char *const *migrations, int n_migrations)
{
	int version = (int)SQL_GET(store, "PRAGMA user_version"), r;
	char stamp[96];

	if (version == n_migrations)
		return store->error;
	snprintf(stamp, sizeof(stamp), "PRAGMA application_id = %d; PRAGMA user_version = %d;", APPLICATION_ID,
		 n_migrations);
	SQL_RUN(store, "BEGIN IMMEDIATE");
	for (; version <= n_migrations && !store->error; version++)
		sql_note(store, sqlite3_exec(store->db, version < n_migrations ? migrations[version] : stamp, NULL,
					     NULL, NULL));
	r = sql_end_transaction(store);
	/* An older release looks for the version in the file itself. */
	if (r == 0)
		SQL_RUN(store, "PRAGMA wal_checkpoint(TRUNCATE)");
	return r ?: store->error;
}

int store_open(struct sql *store, const char *directory, enum store_access access)
{
	char path[PATH_MAX];
	int r = path_of(directory, STORE_FILE_NAME, "", path) ?: check_header(path) ?: connect_to(store, path, "", access);

	/* Where no index for the log can be made, the owner cannot write either. */
	if (access == STORE_READ && r < 0 && !(r == -STORE_TOO_NEW || r == -EBADMSG || r == -EBUSY || r == -ENODATA))
		r = connect_to(store, path, "?immutable=1", access);
	if (r == 0 && access == STORE_OWN)
		r = sqlite3_db_readonly(store->db, "main") ? -EROFS : sql_note(store, sqlite3_exec(store->db, owner_settings, NULL, NULL, NULL)) ?: store_migrate(store, released_migrations, VERSION);
	if (r < 0)
		sql_close(store);
	return r;
}

static void verify_blobs(struct sql *store, const char *selection)
{
	SQL_FOREACH(row, store, selection)
		for (int i = 0; i < sqlite3_column_count(row); i++) {
			_cleanup_(columns_done) struct columns columns = {};

			sql_note_errno(store, columns_unpack(sql_blob(row, i), &columns));
		}
}

int store_verify(struct sql *store)
{
	uint64_t last_end_ns = 0;

	SQL_RUN(store, "BEGIN");
	SQL_FOREACH(row, store, "PRAGMA integrity_check(1)")
		sql_note_errno(store, streq(sql_text(row, 0), "ok") ? 0 : -EBADMSG);
	SQL_FOREACH(row, store, "SELECT " BLOCK_FIELDS " FROM blocks ORDER BY begin_ns")
		store_next_block(store, row, &last_end_ns);
	if (SQL_GET(store, "SELECT count(*) FROM blocks WHERE epoch NOT IN (SELECT id FROM epochs)"
			   " OR begin_ns NOT IN (SELECT begin_ns FROM counts)"))
		sql_note_errno(store, -EBADMSG);
	verify_blobs(store, "SELECT members, stacks, details FROM counts");
	verify_blobs(store, "SELECT tasks, code FROM dictionaries");
	verify_blobs(store, "SELECT names FROM builds");
	return sql_end_transaction(store);
}

int store_set_aside(const char *directory, char ret_name[NAME_MAX + 1])
{
	/* The log first, so that it never meets a new database. */
	static const char *const suffixes[] = { "-wal", "-shm", "" };
	char from[PATH_MAX], to[PATH_MAX];
	struct tm utc;

	for (time_t now = time(NULL);; now++) {
		strftime(ret_name, NAME_MAX + 1, STORE_FILE_NAME ".damaged-%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
		if (path_of(directory, ret_name, "", to) < 0 || access(to, F_OK) < 0)
			break;
	}
	ARRAY_FOREACH(suffix, suffixes) {
		int r = path_of(directory, STORE_FILE_NAME, *suffix, from) ?: path_of(directory, ret_name, *suffix, to);

		if (r < 0 || (rename(from, to) < 0 && errno != ENOENT))
			return r ?: negative_errno();
	}
	return 0;
}

static bool offset_is_sound(int64_t seconds)
{
	const int64_t max_s = INT64_MAX / NS_PER_S;

	return seconds >= -max_s && seconds <= max_s;
}

static int64_t seconds_up(uint64_t difference_ns)
{
	int64_t ns = (int64_t)difference_ns, second = NS_PER_S;

	return ns / second + (ns % second > 0);
}

struct placing store_place_run(struct sql *store, const struct run *run, int64_t wall_offset_s)
{
	SQL_FOREACH(row, store,
		    "SELECT " BLOCK_FIELDS ", boot, boot_ns FROM blocks CROSS JOIN epochs ON epoch = id WHERE run != ?"
		    " ORDER BY begin_ns DESC LIMIT 1",
		    SQL_INT(run->id)) {
		struct block_times last = store_block_of(store, row).times;
		/* Within a boot it is known how much time has passed at least, and that two runs really overlapped. */
		int64_t least_s = *run->boot && streq(sql_text(row, 8), run->boot)
					  ? seconds_up(sql_unsigned(row, 9) - run->boot_at - CLOCK_READING_ERROR_NS)
					  : seconds_up(last.end_at - run->begin_at);

		return (struct placing){ MAX(wall_offset_s - last.wall_offset_s, least_s), last.end_at };
	}
	return (struct placing){};
}

int64_t store_shift_of(struct sql *store, const struct run *run)
{
	SQL_FOREACH(row, store, "SELECT shift_s FROM epochs WHERE run = ? LIMIT 1", SQL_INT(run->id)) {
		int64_t shift_s = sqlite3_column_int64(row, 0);

		return sql_note_errno(store, offset_is_sound(shift_s) ? 0 : -EBADMSG) == 0 ? shift_s : 0;
	}
	return store_place_run(store, run, run->first_wall_offset_s).shift_s;
}

/* By way of negative keys, since a row must not land on another that has yet to move. */
void store_move_run(struct sql *store, const struct run *run, int64_t seconds)
{
	struct sql_value first = SQL_INT(SQL_GET(store,
						 "SELECT begin_ns FROM blocks CROSS JOIN epochs ON epoch = id WHERE "
						 "run = ? ORDER BY begin_ns LIMIT 1",
						 SQL_INT(run->id))
						 ?: INT64_MAX);
	struct sql_value distance = SQL_INT(shifted(0, seconds));

	SQL_RUN(store,
		"UPDATE blocks SET begin_ns = -begin_ns - ?2, end_ns = end_ns + ?2, wall_offset_s = wall_offset_s - ?3 "
		"WHERE begin_ns >= ?1",
		first, distance, SQL_INT(seconds));
	SQL_RUN(store, "UPDATE counts SET begin_ns = -begin_ns - ?2 WHERE begin_ns >= ?1", first, distance);
	SQL_RUN(store, "UPDATE blocks SET begin_ns = -begin_ns WHERE begin_ns < 0");
	SQL_RUN(store, "UPDATE counts SET begin_ns = -begin_ns WHERE begin_ns < 0");
	SQL_RUN(store, "UPDATE epochs SET shift_s = shift_s + ?, boot_ns = boot_ns + ? WHERE run = ?", SQL_INT(seconds),
		distance, SQL_INT(run->id));
}

/* Whatever its own steps are, a block must fit into those of any tier. */
static bool times_are_sound(const struct block_times *times)
{
	return times->step_s > 0 && times->step_s < BLOCK_STEPS_MAX && times->begin_at >= BLOCK_STEPS_MAX * NS_PER_S &&
	       times->begin_at < times->end_at && times->end_at <= INT64_MAX &&
	       times->end_at - times->begin_at < (BLOCK_STEPS_MAX - 1) * NS_PER_S &&
	       offset_is_sound(times->wall_offset_s);
}

struct stored_block store_block_of(struct sql *store, sqlite3_stmt *row)
{
	struct stored_block block = {
		{ sql_unsigned(row, 0), sql_unsigned(row, 1), sqlite3_column_int64(row, 2),
		  (uint32_t)sql_unsigned(row, 3) },
		sqlite3_column_int64(row, 4),
		(uint32_t)sql_unsigned(row, 5),
		(uint32_t)sql_unsigned(row, 6),
		sql_unsigned(row, 7),
	};

	if (times_are_sound(&block.times) && block.epoch > 0)
		return block;
	sql_note_errno(store, -EBADMSG);
	return (struct stored_block){ .times = { .end_at = 1, .step_s = 1 } };
}

struct stored_block store_next_block(struct sql *store, sqlite3_stmt *row, uint64_t *last_end_ns)
{
	struct stored_block block = store_block_of(store, row);

	if (block.times.begin_at < TAKE(*last_end_ns, block.times.end_at))
		sql_note_errno(store, -EBADMSG);
	return block;
}

/* Selecting one blob of a row would read those before it. */
struct cursor store_read_blob(struct sql *store, uint64_t begin_ns, enum block_blob kind, struct byte_vec *buffer)
{
	sqlite3_blob *blob = NULL;
	int size = 0;

	buffer->n = 0;
	if (!store->error && sql_note(store, sqlite3_blob_open(store->db, "main", "counts", blob_names[kind],
							       (int64_t)begin_ns, false, &blob)) == 0)
		size = sqlite3_blob_bytes(blob);
	if (size > 0 && sql_note_errno(store, byte_vec_reserve(buffer, (size_t)size)) == 0)
		sql_note(store, sqlite3_blob_read(blob, buffer->items, size, 0));
	sqlite3_blob_close(blob);
	return cursor_over(buffer->items, store->error ? 0 : (size_t)size);
}

void store_write_block(struct sql *store, const struct stored_block *block, const struct cursor blobs[N_BLOBS])
{
	const struct block_times *times = &block->times;

	SQL_RUN(store, "INSERT INTO blocks(" BLOCK_FIELDS ") VALUES(?, ?, ?, ?, ?, ?, ?, ?)", SQL_INT(times->begin_at),
		SQL_INT(times->end_at), SQL_INT(times->wall_offset_s), SQL_INT(times->step_s), SQL_INT(block->epoch),
		SQL_INT(block->n_sleeps), SQL_INT(block->tier), SQL_INT(block->n_samples));
	SQL_RUN(store, "INSERT INTO counts VALUES(?, ?, ?, ?)", SQL_INT(times->begin_at),
		SQL_BLOB(blobs[0].at, blobs[0].left), SQL_BLOB(blobs[1].at, blobs[1].left),
		SQL_BLOB(blobs[2].at, blobs[2].left));
}

void store_delete_blocks(struct sql *store, uint64_t begin_ns, uint64_t end_ns)
{
	SQL_RUN(store, "DELETE FROM blocks WHERE begin_ns >= ? AND begin_ns < ?", SQL_INT(begin_ns), SQL_INT(end_ns));
	SQL_RUN(store, "DELETE FROM counts WHERE begin_ns >= ? AND begin_ns < ?", SQL_INT(begin_ns), SQL_INT(end_ns));
}

void store_write_dictionaries(struct sql *store, int64_t epoch, int64_t batch, struct cursor tasks, struct cursor code)
{
	SQL_RUN(store, "INSERT INTO dictionaries VALUES(?, ?, ?, ?)", SQL_INT(epoch), SQL_INT(batch),
		SQL_BLOB(tasks.at, tasks.left), SQL_BLOB(code.at, code.left));
}

int store_read_columns(struct sql *store, int64_t epoch, int64_t first_batch, enum dictionary kind, struct columns *out)
{
	SQL_FOREACH(row, store,
		    kind == DICTIONARY_TASKS
			    ? "SELECT tasks FROM dictionaries WHERE epoch = ? AND batch >= ? ORDER BY batch"
			    : "SELECT code FROM dictionaries WHERE epoch = ? AND batch >= ? ORDER BY batch",
		    SQL_INT(epoch), SQL_INT(first_batch))
		sql_note_errno(store, columns_unpack(sql_blob(row, 0), out));
	return store->error;
}

int store_read_dictionary(struct sql *store, int64_t epoch, enum dictionary kind, struct segment *segment)
{
	_cleanup_(columns_done) struct columns columns = {};

	return store_read_columns(store, epoch, 0, kind, &columns)
		       ?: sql_note_errno(store, (kind == DICTIONARY_TASKS ? task_dictionary_read
									  : code_dictionary_read)(&columns, segment));
}
