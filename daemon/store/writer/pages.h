/* pages: finds the rows in a damaged SQLite file by reading every page, without its header, schema or trees.
 * SQLite reaches rows only through those, and its own recovery is in its shell but not in its library. The layout is
 * that of "Database File Format" in SQLite's documentation. Nothing says which table a row is from, so the caller goes
 * by its shape, and must expect some that are garbage or were deleted. */
#pragma once

#include "daemon/store/database/sql.h"

#define ROW_VALUES_MAX 15

struct found_row {
	/* 'r' if it has a rowid and 'x' if it is from an index or a table without one. Then a letter for each value:
	 * 'n' for NULL, 'i', 't' or 'b'. */
	char shape[1 + ROW_VALUES_MAX + 1];
	int64_t rowid;
	struct sql_value values[1 + ROW_VALUES_MAX]; /* from 1, as for sql_evaluate(), and NULL beyond the shape */
};

struct row_visitor {
	bool (*wants)(const char *shape);
	int (*take)(void *userdata, struct found_row *row);
	void *userdata;
};

/* `log_fd` is the write-ahead log, or negative. Rows that their page vouches for come first, and then those that it may
 * only have left behind. Fails only if the visitor, a read or an allocation does. */
int pages_visit_rows(int database_fd, int log_fd, const struct row_visitor *visitor);
