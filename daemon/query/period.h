/* period: a query's times -> the spans of history that it covers, in memory and in the store. Memory answers for as
 * much as it can. Every time here is on this run's clock, also those of earlier runs. */
#pragma once

#include "daemon/query/query.h"

#define NO_EVENT (-1)

/* A stored block, or a stretch in memory. */
struct span {
	uint64_t begin_at, end_at; /* the whole steps that count */
	struct block_times times;
	int64_t epoch; /* 0 for memory */
	int64_t run;
	uint32_t n_sleeps;
	int event; /* the number that the query's event has there */
	bool follows_other_events;
	bool run_ends_cleanly; /* if it is in the run's last epoch */
};

DEFINE_VEC(span_vec, struct span);

/* Zeroed to begin with. */
struct period {
	const struct query *query;
	struct sql store; /* in one transaction, if it is open */
	int64_t shift_s;
	struct span_vec spans; /* in order */
	struct stored_event event;
	struct coverage coverage;
};

int period_open(struct period *period, const struct query *query, struct complaint *why);
void period_done(struct period *period);

static inline uint64_t span_wall_ns(const struct span *span, uint64_t at)
{
	return shifted(at, span->times.wall_offset_s);
}
