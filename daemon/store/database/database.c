#include "daemon/store/database/database.h"

#include <endian.h>
#include <event2/http.h>
#include <fcntl.h>

#include "daemon/store/database/migrations.h"

#define APPLICATION_ID 0x70726664 /* "prfd" */
#define BUSY_TIMEOUT_MS 5000

/* The start of an SQLite file. Its numbers are big-endian. */
struct header {
	char magic[16];
	uint16_t page_size;
	uint8_t write_version, read_version;
	uint8_t layout[4];
	uint32_t counters[5];
	uint32_t schema_format, cache_size, largest_root, encoding;
	uint32_t user_version, is_incremental, application_id;
};

static_assert(sizeof(struct header) == 72, "The header has no padding");

#define FILE_SETTINGS "PRAGMA page_size = " STRINGIFY(STORE_PAGE_SIZE) "; PRAGMA auto_vacuum = FULL;"

/* The log is kept short, since a batch is only a few pages. Salvage relies on deleted rows being overwritten. */
static const char owner_settings[] =
	FILE_SETTINGS "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 24;"
		      "PRAGMA journal_size_limit = 32768; PRAGMA secure_delete = FAST;";

static int path_in(const char *directory, char ret[PATH_MAX])
{
	return snprintf(ret, PATH_MAX, "%s/" STORE_FILE_NAME, directory) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int connect_to(struct sql *store, const char *path, const char *options, enum store_access access)
{
	static const int flags[] = { SQLITE_OPEN_READONLY, SQLITE_OPEN_READWRITE,
				     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE };
	_cleanup_free_ char *encoded = evhttp_uriencode(path, -1, false), *uri = NULL;
	int r;

	if (!encoded || asprintf(&uri, "file:%s%s", encoded, options) < 0)
		return -ENOMEM;
	r = sql_open(store, uri, flags[access]);
	if (r < 0)
		return r;
	if (access == STORE_OWN && sqlite3_db_readonly(store->db, "main"))
		return -EROFS;
	/* Until it is known to be ours and sound. */
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
	sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	/* The service may not write in /tmp. */
	return sql_execute(store, "PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY;");
}

/* 0 if the store has the tables and indexes of that version, word for word, and otherwise -EBADMSG. */
static int compare_schema(struct sql *store, int version, bool may_have_more)
{
	static const char count[] = "SELECT count(*) FROM sqlite_schema";
	_cleanup_(sql_close) struct sql model = {};
	bool is_same = true;

	sql_open(&model, ":memory:", SQLITE_OPEN_READWRITE);
	for (int i = 0; i < version; i++)
		sql_execute(&model, migrations[i].schema);
	SQL_FOREACH(row, &model, "SELECT row_sum(type, name, tbl_name, sql) FROM sqlite_schema")
		if (!SQL_GET(store, "SELECT 1 FROM sqlite_schema WHERE row_sum(type, name, tbl_name, sql) = ?",
			     SQL_INT(sqlite3_column_int64(row, 0))))
			is_same = false;
	if (!may_have_more && SQL_GET(store, count) != SQL_GET(&model, count))
		is_same = false;
	if (model.error < 0)
		return model.error;
	if (store->error < 0)
		return store->error;
	return is_same ? 0 : -EBADMSG;
}

/* For a version number above ours. It is a flipped bit if the tables are exactly those of a version one bit away. */
static int tell_newer_from_damaged(struct sql *store, uint32_t number)
{
	for (int version = 1; version <= STORE_VERSION; version++) {
		int r;

		if (__builtin_popcount(number ^ (uint32_t)version) != 1)
			continue;
		r = compare_schema(store, version, false);
		if (r == 0)
			return -EBADMSG;
		if (r != -EBADMSG)
			return r;
	}
	return -STORE_TOO_NEW;
}

/* SQLite takes some damage here for a file that it may only read, or of a format that it does not know. */
static bool header_is_sound(const struct header *header)
{
	return be16toh(header->page_size) == STORE_PAGE_SIZE && header->write_version == header->read_version &&
	       be32toh(header->schema_format) == 4 && be32toh(header->encoding) == SQLITE_UTF8;
}

/* Even a reader makes SQLite write files beside the database, so a newer store is recognised without that. */
static int check_header(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	_cleanup_(sql_close) struct sql file = {};
	struct header header;
	int r;

	if (fd < 0 || pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    be32toh(header.application_id) != APPLICATION_ID)
		return 0;
	if (be32toh(header.user_version) <= STORE_VERSION)
		return header_is_sound(&header) ? 0 : -EBADMSG;
	connect_to(&file, path, "?immutable=1", STORE_READ);
	r = tell_newer_from_damaged(&file, be32toh(header.user_version));
	/* The log may still hold a newer release's migration, so damage is for check_version() to confirm. */
	return r == -EBADMSG ? 0 : r;
}

int store_check_release(const char *directory)
{
	char path[PATH_MAX];

	if (path_in(directory, path) == 0 && check_header(path) == -STORE_TOO_NEW)
		return -STORE_TOO_NEW;
	return 0;
}

static int check_version(struct sql *store, enum store_access access)
{
	uint32_t version = (uint32_t)SQL_GET(store, "PRAGMA user_version");
	int64_t id = SQL_GET(store, "PRAGMA application_id");
	int has_moved = false;

	if (store->error < 0)
		return store->error;
	/* If it was replaced while it was being opened, the log that SQLite has found is another file's. */
	sqlite3_file_control(store->db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
	if (has_moved)
		return -EBUSY;
	/* The two are written together. */
	if ((version != 0) != (id == APPLICATION_ID))
		return -EBADMSG;
	if (version > STORE_VERSION)
		return tell_newer_from_damaged(store, version);
	/* A reader need not compare the schema: the checksums show what damage to it does. */
	if (access == STORE_OWN)
		return compare_schema(store, (int)version, version != 0);
	if (version == 1 && access == STORE_READ)
		return migrate_in_memory(store);
	return version == STORE_VERSION ? 0 : -ENODATA;
}

static int open_checked(struct sql *store, const char *path, const char *options, enum store_access access)
{
	int r = connect_to(store, path, options, access);

	if (r < 0)
		return r;
	if (access == STORE_READ)
		SQL_RUN(store, "BEGIN");
	return check_version(store, access);
}

int store_open(struct sql *store, const char *directory, enum store_access access)
{
	char path[PATH_MAX];
	int r = path_in(directory, path);

	if (r < 0)
		return r;
	r = check_header(path);
	if (r < 0)
		return r;
	r = open_checked(store, path, "", access);
	/* Where no index for the log can be made, the owner cannot write either. */
	if (access == STORE_READ && r < 0 && r != -STORE_TOO_NEW && r != -EBADMSG && r != -EBUSY && r != -ENODATA &&
	    r != -ENOMEM)
		r = open_checked(store, path, "?immutable=1", access);
	if (r == 0 && access == STORE_OWN)
		r = sql_execute(store, owner_settings);
	if (r < 0)
		sql_close(store);
	return r;
}

static int stamp(struct sql *store)
{
	return sql_execute(store, "PRAGMA application_id = " STRINGIFY(
					  APPLICATION_ID) ";"
							  "PRAGMA user_version = " STRINGIFY(STORE_VERSION) ";");
}

int store_create_scratch(struct sql *store, const char *path)
{
	int r = connect_to(store, path, "", STORE_OWN);

	if (r < 0)
		return r;
	sql_execute(store, FILE_SETTINGS "PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = FAST;");
	ARRAY_FOREACH(migration, migrations)
		sql_execute(store, migration->schema);
	return stamp(store);
}

static int check_integrity(struct sql *store, const char *pragma)
{
	char verdict[4] = "";

	errno = 0;
	SQL_FOREACH(row, store, pragma)
		sql_copy_text(row, 0, verdict, sizeof(verdict));
	if (store->error == 0 && streq(verdict, "ok"))
		return 0;
	/* The check reports a page that it had no memory for, or could not read, among its findings. */
	if (errno == ENOMEM)
		sql_note_errno(store, -ENOMEM);
	sql_note(store, SQLITE_CORRUPT);
	return TAKE(store->error, 0);
}

/* Damage shows every time, and a passing failure does not. */
static int check_twice(struct sql *store, const char *pragma)
{
	int r = check_integrity(store, pragma);

	if (r == -EBADMSG)
		r = check_integrity(store, pragma);
	return r;
}

int store_check_pages(struct sql *store)
{
	return check_twice(store, "PRAGMA integrity_check(1)");
}

int store_check_small_tables(struct sql *store)
{
	static const char *const pragmas[] = { "PRAGMA integrity_check(epochs)", "PRAGMA integrity_check(events)",
					       "PRAGMA integrity_check(blocks)" };

	ARRAY_FOREACH(pragma, pragmas) {
		int r = check_twice(store, *pragma);

		if (r < 0)
			return r;
	}
	return 0;
}

int store_migrate(struct sql *store)
{
	int version = (int)SQL_GET(store, "PRAGMA user_version"), r;

	if (store->error < 0 || version == STORE_VERSION)
		return TAKE(store->error, 0);
	SQL_RUN(store, "BEGIN IMMEDIATE");
	for (; version < STORE_VERSION; version++) {
		sql_execute(store, migrations[version].schema);
		if (migrations[version].convert)
			migrations[version].convert(store);
	}
	stamp(store);
	r = sql_end_transaction(store);
	if (r < 0)
		return r;
	/* An older release looks for the version in the file itself. */
	SQL_RUN(store, "PRAGMA wal_checkpoint(TRUNCATE)");
	return TAKE(store->error, 0);
}
