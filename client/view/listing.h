/* listing: the rows of a table in the view, searched and sorted. */
#pragma once

#include "client/terminal/table.h"
#include "client/view/trail.h"

enum sort_order {
	SORT_BY_SELF,
	SORT_BY_TOTAL,
	SORT_BY_NAME
};

enum relation {
	RELATION_NONE,
	RELATION_CALLER,
	RELATION_OWN_CODE,
	RELATION_CALLEE,
};

struct listed_row {
	struct ranked_row ranked;
	enum relation relation;
	uint32_t name; /* in the listing's table */
	uint64_t key;  /* the same in the next profile */
};

DEFINE_VEC(listed_row_vec, struct listed_row);

/* Zeroed apart from its first five members to begin with. */
struct listing {
	const struct scope *scope;
	enum grouping grouping;
	bool shows_calls; /* the callers of the focus, and then its callees */
	enum sort_order order;
	const char *search;

	struct listed_row_vec rows;
	size_t n_callers;
	struct strtab names;
};

int listing_build(struct listing *listing);
void listing_done(struct listing *listing);

/* The titles and up to `n` rows. With calls, either callers or callees are printed. */
struct listing_part {
	bool is_callers;
	size_t first, n;
	size_t width; /* as for table_print() */
	size_t *widest;
};

int listing_print(const struct listing *listing, struct listing_part part, FILE *out);
