/* buckets: divides a period into equal stretches that lie on the wall clock's grid. Zeroed, there are none. */
#pragma once

#include "daemon/query/period.h"

struct bucket_grid {
	uint64_t begin_at, width_ns;
	struct time_bucket_vec buckets;
};

static inline void bucket_grid_done(struct bucket_grid *grid)
{
	time_bucket_vec_done(&grid->buckets);
}

/* Chooses the least round width that gives no more than the query allows. The period must have a span. */
int bucket_grid_lay_out(struct bucket_grid *grid, const struct period *period);

/* Fills in the buckets' times. It comes after the scan, which may find spans to be lost. */
void bucket_grid_finish(struct bucket_grid *grid, const struct period *period);

static inline uint32_t bucket_grid_index(const struct bucket_grid *grid, uint64_t at)
{
	return (uint32_t)((at - grid->begin_at) / grid->width_ns);
}

static inline bool bucket_grid_divides(const struct bucket_grid *grid, const struct span *span)
{
	return bucket_grid_index(grid, span->begin_at) != bucket_grid_index(grid, span->end_at - 1);
}
