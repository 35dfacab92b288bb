#include "daemon/store/writer/salvage.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/store/database/migrations.h"
#include "daemon/store/writer/pages.h"

#define BUILDING_NAME STORE_FILE_NAME ".building"
#define BUILT_NAME STORE_FILE_NAME ".built"

/* A row that fails its checksum could take the key of one that is sound. Rows of version 1 have none. */
#define INSERT_IF_SOUND(table, values, summed, sum)                                                                    \
	"INSERT OR IGNORE INTO " table " SELECT " values ", " sum " WHERE " sum " IS NULL OR " sum                     \
	" = row_sum(" summed ")"
#define INSERT_SUMMED(table, values, sum) INSERT_IF_SOUND(table, values, values, sum)
#define INSERT_EPOCH INSERT_SUMMED("epochs", "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11", "?12")

static const struct table {
	const char *shapes[STORE_VERSION]; /* patterns for those of pages.h, by version */
	const char *insertion;
} tables[] = {
	{ { "rniitiiii", "rniitiiiiiiii" }, INSERT_EPOCH },
	{ { NULL, "xiiitiiiiiiiii" }, INSERT_EPOCH }, /* epochs_copy; a row of events_copy looks like one of events */
	{ { "xiitii", "xiitiii" }, INSERT_SUMMED("events", "?1, ?2, ?3, ?4, ?5", "?6") },
	{ { "riibb", "riibb[in]" }, INSERT_IF_SOUND("dictionaries", "?1, ?2, ?3, ?4", "?1, ?2", "?5") },
	{ { "rniiiiiii", "rniiiiiiiiii" }, INSERT_SUMMED("blocks", "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10", "?11") },
	{ { "rnbbb", NULL }, "INSERT OR IGNORE INTO counts VALUES(?, ?, ?, ?)" },
	{ { "rtbtiii[in][bn]", "rtbtiii[in][bn][in][in]" },
	  "INSERT OR IGNORE INTO builds VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)" },
	{ { NULL, "rniii" }, INSERT_IF_SOUND("extent", "1, ?2, ?3", "?2, ?3", "?4") },
};

static const struct table *table_of(const char *shape)
{
	ARRAY_FOREACH(table, tables)
		ARRAY_FOREACH(pattern, table->shapes)
			if (*pattern && fnmatch(*pattern, shape, 0) == 0)
				return table;
	return NULL;
}

static bool is_of_a_table(const char *shape)
{
	return table_of(shape);
}

static int insert_row(void *userdata, struct found_row *row)
{
	struct sql *store = userdata;

	/* A column that is the rowid is stored as NULL. */
	if (row->shape[1] == 'n')
		row->values[1] = SQL_INT(row->rowid);
	sql_evaluate(store, table_of(row->shape)->insertion, row->values);
	return store->error;
}

static int check_room(int directory_fd, int database_fd)
{
	struct statvfs disk;
	struct stat file;

	if (fstatvfs(directory_fd, &disk) < 0 || fstat(database_fd, &file) < 0)
		return negative_errno();
	/* Trying would fill the disk for everyone else, again and again. Some filesystems state no size. */
	if (disk.f_blocks > 0 && (uint64_t)disk.f_bavail * disk.f_frsize < (uint64_t)file.st_size)
		return -ENOSPC;
	return 0;
}

static int carry_rows_over(const char *path, int database_fd, int log_fd, struct repairs *out)
{
	_cleanup_(sql_close) struct sql store = {};
	const struct row_visitor visitor = { is_of_a_table, insert_row, &store };
	int r = store_create_scratch(&store, path);

	if (r < 0)
		return r;
	SQL_RUN(&store, "BEGIN");
	sql_note_errno(&store, pages_visit_rows(database_fd, log_fd, &visitor));
	out->may_have_lost_more = !SQL_GET(&store, "SELECT 1 FROM extent");
	/* Without any checksum, the rows are those of version 1. */
	if (!SQL_GET(&store, "SELECT 1 FROM extent UNION ALL SELECT 1 FROM blocks WHERE sum NOT NULL"))
		migrations[1].convert(&store);
	r = sql_end_transaction(&store);
	if (r < 0)
		return r;
	return store_repair(&store, CHECK_CONTENTS, out);
}

int salvage_build(const char *directory, int directory_fd, struct repairs *out)
{
	_cleanup_close_ int database_fd = -1, log_fd = -1;
	_cleanup_free_ char *path = NULL;
	struct repairs repairs = *out;
	int r;

	database_fd = openat(directory_fd, STORE_FILE_NAME, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (database_fd < 0)
		return negative_errno();
	log_fd = openat(directory_fd, STORE_FILE_NAME "-wal", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (log_fd < 0 && errno != ENOENT)
		return negative_errno();
	r = check_room(directory_fd, database_fd);
	if (r < 0)
		return r;
	if (asprintf(&path, "%s/" BUILDING_NAME, directory) < 0)
		return -ENOMEM;

	/* SQLite has synced the file by the end of each transaction. */
	r = carry_rows_over(path, database_fd, log_fd, &repairs);
	if (r == 0 && renameat(directory_fd, BUILDING_NAME, directory_fd, BUILT_NAME) < 0)
		r = negative_errno();
	if (r < 0) {
		unlinkat(directory_fd, BUILDING_NAME, 0);
		return r;
	}
	repairs.found_damage = true;
	*out = repairs;
	return 0;
}

static void choose_name(int directory_fd, char ret[NAME_MAX + 1])
{
	struct tm utc;

	for (time_t now = time(NULL);; now++) {
		strftime(ret, NAME_MAX + 1, STORE_FILE_NAME ".damaged-%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
		if (faccessat(directory_fd, ret, F_OK, 0) < 0)
			return;
	}
}

int salvage_finish(int directory_fd, char ret_name[NAME_MAX + 1])
{
	static const char *const suffixes[] = { "-wal", "-shm", "" };
	char name[NAME_MAX + 1];

	if (unlinkat(directory_fd, BUILDING_NAME, 0) < 0 && errno != ENOENT)
		return negative_errno();
	if (faccessat(directory_fd, BUILT_NAME, F_OK, 0) < 0)
		return errno == ENOENT ? 0 : negative_errno();

	/* The syncs keep the order through a power cut: the old log must never meet the new database. */
	if (fsync(directory_fd) < 0)
		return negative_errno();
	choose_name(directory_fd, name);
	ARRAY_FOREACH(suffix, suffixes) {
		char from[sizeof(STORE_FILE_NAME "-wal")], to[sizeof(name) + sizeof("-wal")];

		snprintf(from, sizeof(from), STORE_FILE_NAME "%s", *suffix);
		snprintf(to, sizeof(to), "%s%s", name, *suffix);
		if (renameat(directory_fd, from, directory_fd, to) < 0 && errno != ENOENT)
			return negative_errno();
	}
	if (fsync(directory_fd) < 0 || renameat(directory_fd, BUILT_NAME, directory_fd, STORE_FILE_NAME) < 0 ||
	    fsync(directory_fd) < 0)
		return negative_errno();
	memcpy(ret_name, name, sizeof(name));
	return 1;
}
