/* answers: runs a query, and checks its answer as a client would read it. */
#pragma once

#include "daemon/query/query.h"
#include "tests/fuzz/fuzz.h"

struct answer_totals {
	uint64_t taken, selected;
};

/* Every id is in range, and every name is safe to show. */
void check_profile(const struct profile *profile);

/* These fail as the query does. */
int ask_for_profile(const struct query *query, struct answer_totals *ret);
int ask_for_timeline(const struct query *query, struct answer_totals *ret);
int ask_for_sightings(const struct query *query, struct answer_totals *ret);
