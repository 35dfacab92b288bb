#include <inttypes.h>

#include "common/text.h"
#include "daemon/query/scan.h"

struct bucket {
	uint64_t begin_wall_ns, recorded_ns;
	uint64_t samples, weight;
};

DEFINE_VEC(bucket_vec, struct bucket);

struct timeline {
	uint64_t begin_at, width_ns;
	struct bucket_vec buckets;
};

static void timeline_done(struct timeline *timeline)
{
	bucket_vec_done(&timeline->buckets);
}

static struct bucket *bucket_at(const struct timeline *timeline, uint64_t at)
{
	return &timeline->buckets.items[(at - timeline->begin_at) / timeline->width_ns];
}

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

static int lay_out(struct timeline *timeline, const struct period *period)
{
	const struct span *first = period->spans.items, *last = &VEC_LAST(&period->spans);
	uint64_t width_s = next_width_s(period->coverage.resolution_ns / NS_PER_S - 1), n_buckets;

	for (;; width_s = next_width_s(width_s)) {
		timeline->begin_at = grid_floor(first->begin_at, last->times.wall_offset_s, width_s);
		timeline->width_ns = width_s * NS_PER_S;
		n_buckets = (MAX(last->end_at - 1, last->begin_at) - timeline->begin_at) / timeline->width_ns + 1;
		if (n_buckets <= period->query->n_buckets_max)
			break;
	}
	return bucket_vec_extend_to(&timeline->buckets, n_buckets);
}

/* After the scan, which may find spans to be lost. */
static void count_recorded_time(struct timeline *timeline, const struct period *period)
{
	/* A step counts in the bucket where it begins, as its samples do. */
	VEC_FOREACH(span, &period->spans)
		for (uint64_t at = span->begin_at, end_at; at < span->end_at; at = end_at) {
			struct bucket *bucket = bucket_at(timeline, at);
			uint64_t bucket_begin_at = at - (at - timeline->begin_at) % timeline->width_ns;
			uint64_t last_at = MIN(bucket_begin_at + timeline->width_ns, span->end_at) - 1;

			end_at = MIN(block_step_begin(&span->times, block_step_of(&span->times, last_at) + 1),
				     span->end_at);
			if (bucket->recorded_ns == 0)
				bucket->begin_wall_ns = span_wall_ns(span, bucket_begin_at);
			if (!span->is_lost)
				bucket->recorded_ns += end_at - at;
		}
	VEC_FOREACH(bucket, &timeline->buckets)
		if (bucket->recorded_ns == 0 && bucket > timeline->buckets.items)
			bucket->begin_wall_ns = bucket[-1].begin_wall_ns + timeline->width_ns;
}

static int count_task(void *userdata, struct scan *scan, uint32_t task, const struct scan_count *count)
{
	struct bucket *bucket = bucket_at(userdata, count->begin_at);

	bucket->samples += count->samples;
	bucket->weight += count->weight;
	return 0;
}

static bool needs_rows(void *userdata, const struct span *span, uint64_t n_samples)
{
	return bucket_at(userdata, span->begin_at) != bucket_at(userdata, span->end_at - 1);
}

static json_t *describe_buckets(const struct timeline *timeline, bool is_recording)
{
	json_t *buckets = json_array();
	uint64_t at = timeline->begin_at;

	VEC_FOREACH(bucket, &timeline->buckets) {
		json_array_append_new(
			buckets,
			json_pack("{s:I, s:I, s:I, s:I, s:o}", "begin_ns",
				  (json_int_t)(is_recording ? at - timeline->begin_at : bucket->begin_wall_ns),
				  "recorded_ns", (json_int_t)bucket->recorded_ns, "samples",
				  (json_int_t)bucket->samples, "weight", (json_int_t)bucket->weight, "position",
				  json_sprintf("%" PRIu64 "-%" PRIu64, at / NS_PER_S,
					       (at + timeline->width_ns) / NS_PER_S)));
		at += timeline->width_ns;
	}
	return buckets;
}

int query_timeline(const struct query *query, json_t **ret, struct complaint *why)
{
	_cleanup_(timeline_done) struct timeline timeline = {};
	_cleanup_(period_done) struct period period = {};
	const struct scan_visitor visitor = {
		.count_task = count_task, .needs_rows = needs_rows, .userdata = &timeline, .needs_steps = true
	};
	char name[TEXT_ESCAPED_SIZE(EVENT_NAME_SIZE)];
	struct tally tally = {};
	int r = period_open(&period, query, why);

	if (r < 0)
		return r;
	if (period.spans.n > 0) {
		r = lay_out(&timeline, &period);
		if (r < 0)
			return r;
		r = scan_period(&period, &visitor, &tally);
		if (r < 0)
			return r;
	}
	if (timeline.buckets.n > 0)
		count_recorded_time(&timeline, &period);
	text_escape(period.event.name, name);
	*ret = json_pack("{s:s, s:b, s:b, s:o, s:I, s:I, s:I, s:I, s:o}", "event", name, "has_waits",
			 measure_info(period.event.measure)->has_waits, "weighs_time",
			 measure_info(period.event.measure)->is_time, "coverage", coverage_to_json(&period.coverage),
			 "samples_taken", (json_int_t)tally.taken, "samples_lost", (json_int_t)tally.lost,
			 "samples_throttled", (json_int_t)tally.throttled, "bucket_ns", (json_int_t)timeline.width_ns,
			 "buckets", describe_buckets(&timeline, coverage_is_recording(&period.coverage)));
	return *ret ? 0 : -ENOMEM;
}
