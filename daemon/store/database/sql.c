#include "daemon/store/database/sql.h"

#include <endian.h>

/* So that SQLite stores a sum in 6 bytes. */
#define SUM_BITS 47

static int last_errno_of(sqlite3_file *file)
{
	int error = 0;

	if (file && file->pMethods)
		file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &error);
	return error;
}

/* SQLite reports a read that failed with one of these as corruption (SQLITE_IOERR_CORRUPTFS in its os_unix.c). */
static int damage_or_failed_read(sqlite3 *db)
{
	static const int files[] = { SQLITE_FCNTL_FILE_POINTER, SQLITE_FCNTL_JOURNAL_POINTER };

	ARRAY_FOREACH(which, files) {
		sqlite3_file *file = NULL;
		int error;

		sqlite3_file_control(db, "main", *which, &file);
		error = last_errno_of(file);
		if (error == EIO || error == ENXIO || error == ERANGE)
			return -error;
	}
	return -EBADMSG;
}

static int errno_of(sqlite3 *db, int result)
{
	int system_error = db ? sqlite3_system_errno(db) : 0;

	switch (result & 0xff) {
	case SQLITE_OK:
	case SQLITE_ROW:
	case SQLITE_DONE:
		return 0;
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_READONLY:
		return -EROFS;
	case SQLITE_BUSY:
	case SQLITE_LOCKED:
	case SQLITE_PROTOCOL:
		return -EBUSY;
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		return damage_or_failed_read(db);
	case SQLITE_ERROR:
		/* A reader's statements can only fail to fit if a table or a column has gone. */
		return sqlite3_db_readonly(db, "main") == 1 ? -EBADMSG : -SQL_REFUSED;
	case SQLITE_CONSTRAINT:
	case SQLITE_MISMATCH:
	case SQLITE_TOOBIG:
		return -SQL_REFUSED;
	default:
		return system_error > 0 ? -system_error : -EIO;
	}
}

static void row_sum(sqlite3_context *context, int n_values, sqlite3_value **values)
{
	uint64_t sum = 0;

	for (int i = 0; i < n_values; i++) {
		int type = sqlite3_value_type(values[i]);

		if (type == SQLITE_INTEGER) {
			uint64_t number = htole64((uint64_t)sqlite3_value_int64(values[i]));

			sum = XXH3_64bits_withSeed(&number, sizeof(number), sum + SQLITE_INTEGER);
		} else {
			const void *bytes = sqlite3_value_blob(values[i]);
			size_t size = bytes ? (size_t)sqlite3_value_bytes(values[i]) : 0;

			sum = XXH3_64bits_withSeed(bytes, size, sum + (uint64_t)type);
		}
	}
	sqlite3_result_int64(context, (int64_t)(sum >> (64 - SUM_BITS)));
}

int sql_open(struct sql *sql, const char *uri, int flags)
{
	sql_close(sql);
	if (sql_note(sql, sqlite3_open_v2(uri, &sql->db, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL)) < 0)
		return sql->error;
	return sql_note(sql, sqlite3_create_function(sql->db, "row_sum", -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
						     row_sum, NULL, NULL));
}

void sql_close(struct sql *sql)
{
	HASH_FOREACH(slot, &sql->statements)
		sqlite3_finalize(slot->value);
	statement_hash_done(&sql->statements);
	sqlite3_close(sql->db);
	*sql = (struct sql){};
}

int sql_note(struct sql *sql, int result)
{
	if (sql->error < 0)
		return sql->error;
	sql->error = errno_of(sql->db, result);
	if (sql->error == -SQL_REFUSED)
		STRING_SET(sql->refusal, sqlite3_errmsg(sql->db));
	return sql->error;
}

bool sql_skip_damage(struct sql *sql)
{
	if (sql->error != -EBADMSG)
		return false;
	sql->error = 0;
	sql->met_damage = true;
	return true;
}

int sql_execute(struct sql *sql, const char *statements)
{
	if (sql->error < 0)
		return sql->error;
	return sql_note(sql, sqlite3_exec(sql->db, statements, NULL, NULL, NULL));
}

sqlite3_stmt *sql_prepare(struct sql *sql, const char *text, const struct sql_value *values)
{
	sqlite3_stmt **known = statement_hash_ensure(&sql->statements, (uintptr_t)text), *statement;

	if (sql_note_errno(sql, known ? 0 : -ENOMEM) || !known ||
	    (!*known && sql_note(sql, sqlite3_prepare_v3(sql->db, text, -1, SQLITE_PREPARE_PERSISTENT, known, NULL))))
		return NULL;
	statement = *known;
	for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
		const struct sql_value *value = &values[i];

		/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): each parameter has a value */
		if (value->type == SQLITE_INTEGER)
			sql_note(sql, sqlite3_bind_int64(statement, i, value->number));
		else if (value->type == SQLITE_TEXT)
			sql_note(sql, sqlite3_bind_text(statement, i, value->data, (int)value->size, SQLITE_STATIC));
		else if (value->type == SQLITE_BLOB)
			sql_note(sql, sqlite3_bind_blob64(statement, i, value->data ?: "", value->size, SQLITE_STATIC));
	}
	return statement;
}

bool sql_step(struct sql *sql, sqlite3_stmt *statement)
{
	int result = sql->error ? SQLITE_DONE : sqlite3_step(statement);

	return sql_note(sql, result) == 0 && result == SQLITE_ROW;
}

int64_t sql_evaluate(struct sql *sql, const char *text, const struct sql_value *values)
{
	_cleanup_(sqlite3_resetp) sqlite3_stmt *statement = sql_prepare(sql, text, values);

	return sql_step(sql, statement) ? sqlite3_column_int64(statement, 0) : 0;
}

int sql_end_transaction(struct sql *sql)
{
	SQL_RUN(sql, "COMMIT");
	if (sql->error && !sqlite3_get_autocommit(sql->db))
		sqlite3_exec(sql->db, "ROLLBACK", NULL, NULL, NULL);
	return TAKE(sql->error, 0);
}
