#include "client/analysis/timeline.h"

#include "client/analysis/comparison.h"

/* Of the highest rate. A smaller rise is no peak, however many samples show it. */
#define PROMINENCE_MIN 0.1

#define USUAL_CANDIDATES 3

void timeline_done(struct timeline *timeline)
{
	bucket_vec_done(&timeline->buckets);
}

int timeline_from_json(const json_t *json, struct timeline *ret)
{
	const json_t *entry;
	size_t index;

	coverage_from_json(json_object_get(json, "coverage"), &ret->coverage);
	/* The route tells only these two measures apart. */
	ret->measure = json_is_true(json_object_get(json, "weighs_time")) ? MEASURE_CPU_TIME : MEASURE_COUNT;
	if (json_is_true(json_object_get(json, "has_waits")))
		ret->measure = MEASURE_WAIT_TIME;
	ret->bucket_ns = json_unsigned_at(json, "bucket_ns");
	json_array_foreach(json_object_get(json, "buckets"), index, entry) {
		struct bucket bucket = { .begin_wall_ns = json_unsigned_at(entry, "begin_ns"),
					 .seconds = (double)json_unsigned_at(entry, "recorded_ns") / 1e9,
					 .samples = json_unsigned_at(entry, "samples") };
		char *rest;

		bucket.begin_position =
			strtoull(json_string_value(json_object_get(entry, "position")) ?: "", &rest, 10);
		bucket.end_position = strtoull(rest + (*rest == '-'), NULL, 10);
		bucket.rate = bucket.seconds > 0 ? (double)json_unsigned_at(entry, "weight") / bucket.seconds : 0;
		if (bucket_vec_push(&ret->buckets, bucket) < 0)
			return -ENOMEM;
	}
	return 0;
}

struct finder {
	const struct bucket *buckets;
	size_t n;
	double seconds_min; /* a bucket with less is too short to judge */
};

static bool is_sound(const struct finder *finder, size_t i)
{
	return finder->buckets[i].seconds > 0 && finder->buckets[i].seconds >= finder->seconds_min;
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

/* The median of the nearest buckets that are not above the level, since the very next may hold some of the peak. */
static size_t find_usual(const struct finder *finder, size_t edge, int direction, double level)
{
	size_t nearest[USUAL_CANDIDATES], n = 0;

	for (size_t i = edge + (size_t)direction; i < finder->n && n < USUAL_CANDIDATES; i += (size_t)direction)
		if (is_sound(finder, i) && finder->buckets[i].rate <= level)
			nearest[n++] = i;
	for (size_t i = 0; i < n; i++) {
		size_t n_lower = 0;

		for (size_t k = 0; k < n; k++)
			n_lower += is_higher(finder, nearest[i], nearest[k]);
		if (n_lower == (n - 1) / 2)
			return nearest[i];
	}
	return SIZE_MAX;
}

static bool describe_peak(const struct finder *finder, size_t top, double highest_rate, struct peak *ret)
{
	bool is_highest, stands_out;
	const struct bucket *summit = &finder->buckets[top],
			    *base = &finder->buckets[find_base(finder, top, &is_highest)];
	double level;

	*ret = (struct peak){ top, top, top, SIZE_MAX, summit->rate - base->rate };
	stands_out = ret->prominence > PROMINENCE_MIN * highest_rate &&
		     !is_within_noise((double[]){ base->rate, summit->rate },
				      (double[]){ base->seconds, summit->seconds }, base->samples + summit->samples);
	if (!stands_out) {
		*ret = (struct peak){ top, top, top, SIZE_MAX, summit->rate };
		return is_highest;
	}
	level = summit->rate - ret->prominence / 3;
	while (ret->first > 0 && finder->buckets[ret->first - 1].rate > level)
		ret->first--;
	while (ret->last + 1 < finder->n && finder->buckets[ret->last + 1].rate > level)
		ret->last++;
	ret->usual = find_usual(finder, ret->first, -1, level);
	if (ret->usual == SIZE_MAX)
		ret->usual = find_usual(finder, ret->last, 1, level);
	return true;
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
