#include "daemon/query/buckets.h"

/* Each is a multiple of the steps of history that are below it. */
static uint64_t next_width_s(uint64_t width_s)
{
	static const uint32_t widths_s[] = { 1,   2,    5,    10,   20,   30,    60,    120,   300,   600,
					     900, 1200, 1800, 3600, 7200, 10800, 14400, 21600, 43200, 86400 };

	ARRAY_FOREACH(width, widths_s)
		if (*width > width_s)
			return *width;
	return 2 * width_s;
}

int bucket_grid_lay_out(struct bucket_grid *grid, const struct period *period)
{
	const struct span *first = period->spans.items, *last = &VEC_LAST(&period->spans);
	uint64_t width_s = next_width_s(period->coverage.resolution_ns / NS_PER_S - 1), n_buckets;

	for (;; width_s = next_width_s(width_s)) {
		grid->begin_at = grid_floor(first->begin_at, last->times.wall_offset_s, width_s);
		grid->width_ns = width_s * NS_PER_S;
		n_buckets = (MAX(last->end_at - 1, last->begin_at) - grid->begin_at) / grid->width_ns + 1;
		if (n_buckets <= period->query->n_buckets_max)
			break;
	}
	return time_bucket_vec_extend_to(&grid->buckets, n_buckets);
}

/* A step counts in the bucket where it begins, as its samples do. */
static void count_recorded_time(struct bucket_grid *grid, const struct span *span)
{
	for (uint64_t at = span->begin_at, end_at; at < span->end_at; at = end_at) {
		struct time_bucket *bucket = &grid->buckets.items[bucket_grid_index(grid, at)];
		uint64_t bucket_begin_at = at - (at - grid->begin_at) % grid->width_ns;
		uint64_t last_at = MIN(bucket_begin_at + grid->width_ns, span->end_at) - 1;

		end_at = MIN(block_step_begin(&span->times, block_step_of(&span->times, last_at) + 1), span->end_at);
		if (bucket->recorded_ns == 0)
			bucket->begin_wall_ns = span_wall_ns(span, bucket_begin_at);
		if (!span->is_lost)
			bucket->recorded_ns += end_at - at;
	}
}

void bucket_grid_finish(struct bucket_grid *grid, const struct period *period)
{
	uint64_t at = grid->begin_at;

	VEC_FOREACH(span, &period->spans)
		count_recorded_time(grid, span);
	VEC_FOREACH(bucket, &grid->buckets) {
		if (coverage_is_recording(&period->coverage))
			bucket->begin_wall_ns = at - grid->begin_at;
		else if (bucket->recorded_ns == 0 && bucket > grid->buckets.items)
			bucket->begin_wall_ns = bucket[-1].begin_wall_ns + grid->width_ns;
		bucket->begin_position = at / NS_PER_S;
		at += grid->width_ns;
		bucket->end_position = at / NS_PER_S;
	}
}
