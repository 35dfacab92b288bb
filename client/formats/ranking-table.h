/* ranking-table: the table of what is busiest, for top and for a dump. */
#pragma once

#include "client/analysis/summary.h"
#include "client/terminal/table.h"

void ranking_columns(const struct profile *profile, enum grouping grouping, struct column ret[TABLE_COLUMNS_MAX]);

/* Shares are of the weight `whole`. */
void ranking_add_row(struct table *table, const struct profile *profile, enum grouping grouping,
		     const struct ranked_row *row, uint64_t whole);
void ranking_add_function(struct table *table, const struct profile *profile, const struct profile_function *function);

/* `width` is as for table_print(). */
int print_ranking(const struct profile *profile, struct ranking_choice choice, size_t width, FILE *out);

/* The rows that such a table has, and the weight that their shares are of. */
int rank_for_display(const struct profile *profile, struct ranking_choice choice, struct ranking *out,
		     uint64_t *ret_whole);
