/* table: aligned columns that fit a terminal, whatever the width of their characters. Zeroed apart from the columns to
 * begin with. */
#pragma once

#include "common/strtab.h"

#define TABLE_COLUMNS_MAX 8

struct column {
	const char *title; /* NULL ends the list */
	bool is_number;    /* aligned to the right and never cut */
};

struct table {
	const struct column *columns;
	size_t *widest; /* if not NULL, each column's width so far, so that a table that is redrawn holds still */
	struct strtab texts;
	struct u32_vec cells; /* row by row */
	bool failed;
};

void table_done(struct table *table);
void table_add(struct table *table, const char *format, ...) _printf_(2, 3);

/* With a `width`, the widest columns are cut until the table fits. With 0, nothing is cut. */
int table_print(const struct table *table, size_t width, FILE *out);
