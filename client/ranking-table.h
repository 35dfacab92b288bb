/* ranking-table: the table of what is busiest, for top and for a dump. */
#pragma once

#include "client/summary.h"

/* `width` is as for table_print(). */
int print_ranking(const struct profile *profile, enum grouping grouping, size_t max_rows, size_t width, FILE *out);
