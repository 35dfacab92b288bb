#include "client/terminal/table.h"

#include <stdarg.h>

#include "client/terminal/text-width.h"

#define GAP 2
#define CUT_WIDTH_MIN 8

/* One very long name should not push every row's other columns out of sight. */
#define PADDED_WIDTH_MAX 60

void table_done(struct table *table)
{
	strtab_done(&table->texts);
	u32_vec_done(&table->cells);
}

void table_add(struct table *table, const char *format, ...)
{
	_cleanup_free_ char *text = NULL;
	va_list arguments;
	uint32_t id;

	va_start(arguments, format);
	table->failed |= vasprintf(&text, format, arguments) < 0 || strtab_add(&table->texts, text, &id) < 0 ||
			 u32_vec_push(&table->cells, id) < 0;
	va_end(arguments);
}

static void shrink(const struct column *columns, size_t *widths, size_t n_columns, size_t limit)
{
	size_t total = GAP * (n_columns - 1);

	for (size_t i = 0; i < n_columns; i++)
		total += widths[i];
	for (; total > limit; total--) {
		size_t *widest = NULL, widest_claim = 0;

		/* The first column of text is the subject, and may be twice as wide as the others. */
		for (size_t i = 0, n_texts = 0; i < n_columns; i++) {
			size_t claim;

			if (columns[i].is_number)
				continue;
			claim = n_texts == 0 ? widths[i] : 2 * widths[i];
			n_texts++;

			if (claim > widest_claim && widths[i] > CUT_WIDTH_MIN) {
				widest = &widths[i];
				widest_claim = claim;
			}
		}
		if (!widest)
			return;
		--*widest;
	}
}

int table_print(const struct table *table, size_t width, FILE *out)
{
	size_t widths[TABLE_COLUMNS_MAX], n_columns = 0;

	for (; table->columns[n_columns].title; n_columns++)
		widths[n_columns] =
			MAX(text_width(table->columns[n_columns].title), table->widest ? table->widest[n_columns] : 0);
	if (table->failed || n_columns == 0)
		return -ENOMEM;
	for (size_t i = 0; i < table->cells.n; i++) {
		size_t cell_width = text_width(strtab_get(&table->texts, table->cells.items[i]));

		if (width > 0 || cell_width <= PADDED_WIDTH_MAX)
			widths[i % n_columns] = MAX(widths[i % n_columns], cell_width);
	}
	if (table->widest)
		memcpy(table->widest, widths, n_columns * sizeof(*widths));
	if (width > 0)
		shrink(table->columns, widths, n_columns, width);

	for (size_t i = 0; i < n_columns + table->cells.n; i++) {
		size_t column = i % n_columns, used = widths[column];
		const char *text = table->columns[column].title;

		if (i >= n_columns)
			text = strtab_get(&table->texts, table->cells.items[i - n_columns]);

		if (table->columns[column].is_number)
			fprintf(out, "%*s%s", (int)(used - MIN(text_width(text), used)), "", text);
		else
			used = text_print_cut(text, width > 0 ? widths[column] : SIZE_MAX, out);
		if (column + 1 == n_columns)
			fputc('\n', out);
		else
			fprintf(out, "%*s", (int)(GAP + widths[column] - MIN(used, widths[column])), "");
	}
	return 0;
}
