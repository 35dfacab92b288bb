#include "client/analysis/timeline.h"

#include "client/analysis/comparison.h"

/* Of the highest rate. A smaller rise is no peak, however many samples show it. */
#define PROMINENCE_MIN 0.1

#define USUAL_BUCKETS_MAX 12

void timeline_done(struct timeline *timeline)
{
	bucket_vec_done(&timeline->buckets);
}

int timeline_from_json(const json_t *json, struct timeline *ret)
{
	_cleanup_(time_bucket_vec_done) struct time_bucket_vec sent = {};

	coverage_from_json(json_object_get(json, "coverage"), &ret->coverage);
	/* The route tells only these measures apart. */
	ret->measure = json_is_true(json_object_get(json, "weighs_time")) ? MEASURE_CPU_TIME : MEASURE_COUNT;
	if (json_is_true(json_object_get(json, "has_waits")))
		ret->measure = MEASURE_WAIT_TIME;
	ret->bucket_ns = json_unsigned_at(json, "bucket_ns");
	if (buckets_from_json(json_object_get(json, "buckets"), &sent) < 0)
		return -ENOMEM;
	VEC_FOREACH(each, &sent) {
		struct bucket bucket = { each->begin_wall_ns, each->begin_position, each->end_position,
					 (double)each->recorded_ns / 1e9, .samples = each->samples };

		bucket.rate = bucket.seconds > 0 ? (double)each->weight / bucket.seconds : 0;
		if (bucket_vec_push(&ret->buckets, bucket) < 0)
			return -ENOMEM;
	}
	return 0;
}

struct finder {
	const struct bucket *buckets;
	size_t n;
	double seconds_min; /* a bucket with less is too short to judge, unless it has many samples */
};

static bool is_sound(const struct finder *finder, size_t i)
{
	const struct bucket *bucket = &finder->buckets[i];

	return bucket->seconds > 0 && (bucket->seconds >= finder->seconds_min || bucket->samples >= JUDGED_SAMPLES_MIN);
}

/* Of equal buckets, the first counts as the higher. */
static bool is_higher(const struct finder *finder, size_t i, size_t than)
{
	double rate = finder->buckets[i].rate, other_rate = finder->buckets[than].rate;

	/* Of two that are equal, the earlier is. */
	return rate > other_rate || (rate == other_rate && i < than);
}

/* The lowest bucket on the way to a higher one, or to the end. */
static size_t find_valley(const struct finder *finder, size_t top, int direction, bool *ret_meets_higher)
{
	size_t lowest = top;

	*ret_meets_higher = false;
	for (size_t i = top + (size_t)direction; i < finder->n && !*ret_meets_higher; i += (size_t)direction)
		if (is_sound(finder, i)) {
			*ret_meets_higher = is_higher(finder, i, top);
			lowest = is_higher(finder, i, lowest) ? lowest : i;
		}
	return lowest;
}

/* As with a mountain: how far one must go down to reach a higher one. */
static size_t find_base(const struct finder *finder, size_t top, bool *ret_is_highest)
{
	bool has_left, has_right;
	size_t left = find_valley(finder, top, -1, &has_left), right = find_valley(finder, top, 1, &has_right);

	*ret_is_highest = !has_left && !has_right;
	if (has_left != has_right)
		return has_left ? left : right;
	return is_higher(finder, left, right) == has_left ? left : right;
}

/* The last bucket on the way from `from` that is above the level, if that is 1, or not above it, if it is -1. */
static size_t find_edge(const struct finder *finder, size_t from, int direction, double level, int side, size_t n_max)
{
	size_t edge = from;

	for (size_t next = from + (size_t)direction; next < finder->n && n_max > 0;
	     next += (size_t)direction, n_max--) {
		if ((finder->buckets[next].rate > level) != (side > 0))
			break;
		edge = next;
	}
	return edge;
}

/* The low buckets beside the rise, without the very next, which may hold some of it. False if none was recorded. */
static bool find_usual(const struct finder *finder, size_t foot, int direction, double level, struct peak *peak)
{
	size_t far = find_edge(finder, foot, direction, level, -1, USUAL_BUCKETS_MAX + 1),
	       near = foot + (size_t)direction;
	bool has_time = false;

	if (far == foot)
		return false;
	if (far != near && is_sound(finder, far))
		near += (size_t)direction;
	peak->usual_first = MIN(near, far);
	peak->usual_last = MAX(near, far);
	for (size_t i = peak->usual_first; i <= peak->usual_last; i++)
		has_time |= is_sound(finder, i);
	return has_time;
}

static bool describe_peak(const struct finder *finder, size_t top, double highest_rate, struct peak *ret)
{
	const struct bucket *summit = &finder->buckets[top], *base;
	double prominence, shoulder, foot;
	bool is_highest;

	base = &finder->buckets[find_base(finder, top, &is_highest)];
	prominence = summit->rate - base->rate;
	*ret = (struct peak){ .first = top, .last = top, .top = top, .prominence = summit->rate };
	if (prominence <= PROMINENCE_MIN * highest_rate ||
	    is_within_noise((double[]){ base->rate, summit->rate }, (double[]){ base->seconds, summit->seconds },
			    base->samples + summit->samples))
		return is_highest;

	shoulder = summit->rate - prominence / 3;
	foot = base->rate + prominence / 2;
	ret->prominence = prominence;
	ret->first = find_edge(finder, top, -1, shoulder, 1, SIZE_MAX);
	ret->last = find_edge(finder, top, 1, shoulder, 1, SIZE_MAX);
	ret->foot_first = find_edge(finder, top, -1, foot, 1, SIZE_MAX);
	ret->foot_last = find_edge(finder, top, 1, foot, 1, SIZE_MAX);
	ret->stands_out =
		find_usual(finder, ret->foot_first, -1, foot, ret) || find_usual(finder, ret->foot_last, 1, foot, ret);
	return ret->stands_out || is_highest;
}

static void keep_if_prominent(struct timeline *timeline, struct peak peak)
{
	struct peak *least = timeline->peaks;

	if (timeline->n_peaks == PEAKS_MAX) {
		ARRAY_FOREACH(kept, timeline->peaks)
			least = kept->prominence < least->prominence ? kept : least;
		if (least->prominence >= peak.prominence)
			return;
		memmove(least, least + 1, (size_t)(timeline->peaks + --timeline->n_peaks - least) * sizeof(*least));
	}
	timeline->peaks[timeline->n_peaks++] = peak;
}

void timeline_find_peaks(struct timeline *timeline)
{
	struct finder finder = { timeline->buckets.items, timeline->buckets.n, 0 };
	double highest_rate = 0;
	struct peak peak;

	VEC_FOREACH(bucket, &timeline->buckets)
		if (bucket->samples > 0)
			finder.seconds_min = MAX(finder.seconds_min, MIN(bucket->seconds, 0.5));
	for (size_t i = 0; i < finder.n; i++)
		highest_rate = MAX(highest_rate, is_sound(&finder, i) ? finder.buckets[i].rate : 0);
	for (size_t i = 0; i < finder.n; i++)
		if (is_sound(&finder, i) && finder.buckets[i].samples > 0 &&
		    describe_peak(&finder, i, highest_rate, &peak))
			keep_if_prominent(timeline, peak);
}
