/* format-diff: two periods, as a table of changes, as folded lines with two counts, as JSON or as a page. */
#pragma once

#include "client/analysis/comparison.h"
#include "client/formats/headline.h"
#include "common/filter.h"

struct diff {
	struct filter filters[N_SIDES];
	struct profile profiles[N_SIDES]; /* both cover some time */
	struct edges edges[N_SIDES];      /* their steps are among `edge_steps` and `profiles` */
	struct profile edge_steps[N_SIDES][2];
	const char *files[N_SIDES]; /* NULL unless each side has its own */
	enum grouping grouping;
	char wait_note[WAIT_NOTE_SIZE]; /* a line on waits that the profiles lack, or "" */
	size_t max_rows, width;         /* a width of 0 cuts nothing */
};

/* `out` starts zeroed, and is the caller's to free, also after a failure. */
int diff_compare(const struct diff *diff, struct comparison *out);

/* Each takes a struct diff. */
int format_diff_text(const void *what, FILE *out);
int format_diff_folded(const void *what, FILE *out);
int format_diff_json(const void *what, FILE *out);
int format_diff_html(const void *what, FILE *out);

/* Widening to whole steps can make periods overlap that did not as they were asked for. */
uint64_t diff_shared_ns(const struct diff *diff);

/* What to do about changes that are undecided, as sentences without a newline. */
struct widening_advice {
	char text[512];
} diff_widening_advice(const struct diff *diff);

/* The periods, and what is missing in them. */
void print_diff_periods(const struct diff *diff, FILE *out);
