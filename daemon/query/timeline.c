#include "common/text.h"
#include "daemon/query/buckets.h"
#include "daemon/query/scan.h"

static int count_task(void *userdata, struct scan *scan, uint32_t task, const struct scan_count *count)
{
	struct bucket_grid *grid = userdata;
	struct time_bucket *bucket = &grid->buckets.items[bucket_grid_index(grid, count->begin_at)];

	bucket->samples += count->samples;
	bucket->weight += count->weight;
	return 0;
}

static bool needs_rows(void *userdata, const struct span *span, uint64_t n_samples)
{
	return bucket_grid_divides(userdata, span);
}

int query_timeline(const struct query *query, json_t **ret, struct complaint *why)
{
	_cleanup_(bucket_grid_done) struct bucket_grid grid = {};
	_cleanup_(period_done) struct period period = {};
	const struct scan_visitor visitor = {
		.count_task = count_task, .needs_rows = needs_rows, .userdata = &grid, .needs_steps = true
	};
	char name[TEXT_ESCAPED_SIZE(EVENT_NAME_SIZE)];
	struct tally tally = {};
	int r = period_open(&period, query, why);

	if (r < 0)
		return r;
	if (query->slice && query->slice->head.is_total)
		return complain(why, NO_TIMES_MESSAGE);
	if (period.spans.n > 0) {
		r = bucket_grid_lay_out(&grid, &period);
		if (r < 0)
			return r;
		r = scan_period(&period, &visitor, &tally, why);
		if (r < 0)
			return r;
		bucket_grid_finish(&grid, &period);
	}
	text_escape(period.event.name, name);
	*ret = json_pack("{s:s, s:b, s:b, s:o, s:I, s:I, s:I, s:I, s:o}", "event", name, "has_waits",
			 measure_info(period.event.measure)->has_waits, "weighs_time",
			 measure_info(period.event.measure)->is_time, "coverage", coverage_to_json(&period.coverage),
			 "samples_taken", (json_int_t)tally.taken, "samples_lost", (json_int_t)tally.lost,
			 "samples_throttled", (json_int_t)tally.throttled, "bucket_ns", (json_int_t)grid.width_ns,
			 "buckets", buckets_to_json(&grid.buckets));
	return *ret ? 0 : -ENOMEM;
}
