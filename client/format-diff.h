/* format-diff: two periods, as a table of changes or as folded lines with two counts. */
#pragma once

#include "client/comparison.h"
#include "common/filter.h"

struct diff {
	struct filter filters[N_SIDES];
	struct profile profiles[N_SIDES]; /* both cover some time */
	enum grouping grouping;
	size_t max_rows, width; /* a width of 0 cuts nothing */
};

/* Each takes a struct diff. */
int format_diff_text(const void *diff, FILE *out);
int format_diff_folded(const void *diff, FILE *out);

/* The periods, and what is missing in them. */
void print_diff_periods(const struct diff *diff, FILE *out);
