#include "daemon/store/sql.h"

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
	/* The last three are what a missing table or row, or a garbled key, leads to. */
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
	case SQLITE_ERROR:
	case SQLITE_CONSTRAINT:
	case SQLITE_MISMATCH:
		return -EBADMSG;
	default:
		return system_error > 0 ? -system_error : -EIO;
	}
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
	return sql_note_errno(sql, errno_of(sql->db, result));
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
