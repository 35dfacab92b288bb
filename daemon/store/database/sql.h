/* sql: SQLite statements with their values in one call. A connection remembers its first failure, as an errno, and does
 * nothing further until that is cleared. -EBADMSG means that what was read is damaged, and never that it could not be
 * read. Statements can call row_sum(), which is a checksum of its arguments. */
#pragma once

#include <sqlite3.h>

#include "common/cursor.h"
#include "common/hash.h"
#include "daemon/store/state.h"

DEFINE_HASH(statement_hash, uintptr_t, sqlite3_stmt *);

struct sql {
	sqlite3 *db;
	int error;
	char refusal[128];                /* SQLite's reason for the last SQL_REFUSED */
	bool met_damage;                  /* and went on without what was damaged */
	struct statement_hash statements; /* by the address of their text */
};

/* Close it also after a failure. */
int sql_open(struct sql *sql, const char *uri, int flags);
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

/* If the failure is damage, this clears it and returns true. */
bool sql_skip_damage(struct sql *sql);

/* Any number of statements without values. Returns the connection's error. */
int sql_execute(struct sql *sql, const char *statements);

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

/* Cuts it to fit. Unlike sql_text(), this needs no memory, so it cannot fail. */
static inline void sql_copy_text(sqlite3_stmt *row, int column, char *out, size_t size)
{
	struct cursor text = sql_blob(row, column);

	memset(out, 0, size);
	cursor_copy(&text, out, MIN(text.left, size - 1));
}

static inline uint64_t sql_unsigned(sqlite3_stmt *row, int column)
{
	return (uint64_t)sqlite3_column_int64(row, column);
}
