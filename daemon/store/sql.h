/* sql: SQLite statements with their values in one call. A connection remembers its first failure, as an errno, and does
 * nothing further until that is cleared; -EBADMSG means that the database is damaged. */
#pragma once

#include <sqlite3.h>

#include "common/cursor.h"
#include "common/hash.h"

DEFINE_HASH(statement_hash, uintptr_t, sqlite3_stmt *);

struct sql {
	sqlite3 *db;
	int error;
	struct statement_hash statements; /* by the address of their text */
};

void sql_close(struct sql *sql);

struct sql_value {
	int type; /* SQLITE_INTEGER, SQLITE_TEXT or SQLITE_BLOB; 0 for NULL */
	int64_t number;
	const void *data; /* must outlive the statement */
	size_t size;
};

#define SQL_INT(value) ((struct sql_value){ .type = SQLITE_INTEGER, .number = (int64_t)(value) })
#define SQL_TEXT(text) ((struct sql_value){ .type = SQLITE_TEXT, .data = (text), .size = strlen(text) })
#define SQL_BLOB(bytes, n) ((struct sql_value){ .type = SQLITE_BLOB, .data = (bytes), .size = (n) })
#define SQL_VALUES(...) ((const struct sql_value[]){ {}, __VA_ARGS__ })

DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_reset);

/* Notes one of SQLite's results, and returns the connection's error. */
int sql_note(struct sql *sql, int result);

/* Likewise for one of ours. */
static inline int sql_note_errno(struct sql *sql, int r)
{
	return sql->error = sql->error ?: r;
}

/* The text is a constant, and the values are from SQL_VALUES(). The caller resets the statement. It is NULL after a
 * failure, which is fine to step. */
sqlite3_stmt *sql_prepare(struct sql *sql, const char *text, const struct sql_value *values);

/* True if there is a row. */
bool sql_step(struct sql *sql, sqlite3_stmt *statement);

/* The first column of the first row, or 0. */
int64_t sql_evaluate(struct sql *sql, const char *text, const struct sql_value *values);

#define SQL_GET(sql, text, ...) sql_evaluate(sql, text, SQL_VALUES(__VA_ARGS__))
#define SQL_RUN(sql, text, ...) ((void)SQL_GET(sql, text, __VA_ARGS__))
#define SQL_FOREACH(row, sql, text, ...)                                                                               \
	for (_cleanup_(sqlite3_resetp) sqlite3_stmt *row = sql_prepare(sql, text, SQL_VALUES(__VA_ARGS__));            \
	     sql_step(sql, row);)

/* Commits, or rolls back after a failure. Returns the error and clears it. */
int sql_end_transaction(struct sql *sql);

static inline struct cursor sql_blob(sqlite3_stmt *row, int column)
{
	const void *data = sqlite3_column_blob(row, column);

	return cursor_over(data, data ? (size_t)sqlite3_column_bytes(row, column) : 0);
}

static inline const char *sql_text(sqlite3_stmt *row, int column)
{
	return (const char *)sqlite3_column_text(row, column) ?: "";
}

static inline uint64_t sql_unsigned(sqlite3_stmt *row, int column)
{
	return (uint64_t)sqlite3_column_int64(row, column);
}
