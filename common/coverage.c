#include "common/coverage.h"

#include <stddef.h>

#include "common/text.h"

static const char *const cause_names[] = {
	[GAP_NOT_RUNNING] = "not_running", [GAP_CUT_SHORT] = "cut_short",       [GAP_SUSPENDED] = "suspended",
	[GAP_NOT_STORED] = "not_stored",   [GAP_OTHER_EVENTS] = "other_events", [GAP_CLOCK_SET] = "clock_set",
	[GAP_DAMAGED] = "damaged",
};

/* By bit. */
static const char *const merged_names[] = { "threads", "processes", "cpus" };

static const struct {
	const char *key;
	size_t offset;
} numbers[] = {
	{ "begin_ns", offsetof(struct coverage, begin_wall_ns) },
	{ "end_ns", offsetof(struct coverage, end_wall_ns) },
	{ "duration_ns", offsetof(struct coverage, duration_ns) },
	{ "missing_ns", offsetof(struct coverage, missing_ns) },
	{ "resolution_ns", offsetof(struct coverage, resolution_ns) },
	{ "early_ns", offsetof(struct coverage, early_ns) },
	{ "late_ns", offsetof(struct coverage, late_ns) },
	{ "oldest_ns", offsetof(struct coverage, oldest_wall_ns) },
	{ "gap_count", offsetof(struct coverage, n_gaps) },
};

static const struct {
	const char *key;
	size_t offset;
} flags[] = {
	{ "ends_now", offsetof(struct coverage, ends_now) },
	{ "is_restricted", offsetof(struct coverage, is_restricted) },
	{ "is_repeated", offsetof(struct coverage, is_repeated) },
	{ "is_saved", offsetof(struct coverage, is_saved) },
	{ "is_whole_run", offsetof(struct coverage, is_whole_run) },
	{ "has_no_duration", offsetof(struct coverage, has_no_duration) },
};

static const struct {
	const char *key;
	size_t offset, size;
} texts[] = {
	{ "problem", offsetof(struct coverage, problem), sizeof(((struct coverage *)NULL)->problem) },
	{ "host", offsetof(struct coverage, host), sizeof(((struct coverage *)NULL)->host) },
	{ "selection", offsetof(struct coverage, selection), sizeof(((struct coverage *)NULL)->selection) },
};

static int64_t length_of(const struct gap *gap)
{
	return llabs((int64_t)(gap->end_wall_ns - gap->begin_wall_ns));
}

void gaps_drop_shortest(struct gap *gaps, size_t n)
{
	struct gap *shortest = gaps;

	for (struct gap *gap = gaps; gap < gaps + n; gap++)
		shortest = length_of(gap) < length_of(shortest) ? gap : shortest;
	memmove(shortest, shortest + 1, (size_t)(gaps + n - 1 - shortest) * sizeof(*gaps));
}

void coverage_add_gap(struct coverage *coverage, struct gap gap)
{
	if (coverage->n_gaps >= GAPS_LISTED_MAX)
		gaps_drop_shortest(coverage->gaps, GAPS_LISTED_MAX);
	coverage->gaps[MIN(coverage->n_gaps++, GAPS_LISTED_MAX - 1)] = gap;
}

json_t *coverage_to_json(const struct coverage *coverage)
{
	json_t *gaps = json_array(), *merged = json_array(), *json;

	for (const struct gap *gap = coverage->gaps; gap < coverage->gaps + MIN(coverage->n_gaps, GAPS_LISTED_MAX);
	     gap++)
		json_array_append_new(gaps,
				      json_pack("{s:I, s:I, s:s}", "begin_ns", (json_int_t)gap->begin_wall_ns, "end_ns",
						(json_int_t)gap->end_wall_ns, "cause", cause_names[gap->cause]));
	for (size_t bit = 0; bit < ARRAY_SIZE(merged_names); bit++)
		if (coverage->merged >> bit & 1)
			json_array_append_new(merged, json_string(merged_names[bit]));
	json = json_pack("{s:o, s:o}", "gaps", gaps, "merged", merged);
	ARRAY_FOREACH(flag, flags)
		json_object_set_new(json, flag->key, json_boolean(*((const bool *)coverage + flag->offset)));
	ARRAY_FOREACH(text, texts) {
		_cleanup_free_ char *escaped = text_escaped((const char *)coverage + text->offset);

		json_object_set_new(json, text->key, escaped && *escaped ? json_string(escaped) : json_null());
	}
	ARRAY_FOREACH(number, numbers)
		json_object_set_new(json, number->key,
				    json_integer(*(const json_int_t *)((const char *)coverage + number->offset)));
	return json;
}

/* One that is not known counts as the first. */
static unsigned index_of(const json_t *name, const char *const *names, size_t n_names)
{
	for (unsigned i = 0; i < n_names; i++)
		if (streq(json_string_value(name) ?: "", names[i]))
			return i;
	return 0;
}

void coverage_from_json(const json_t *json, struct coverage *ret)
{
	const json_t *entry;
	size_t index;

	*ret = (struct coverage){};
	ARRAY_FOREACH(flag, flags)
		*((bool *)ret + flag->offset) = json_is_true(json_object_get(json, flag->key));
	json_array_foreach(json_object_get(json, "gaps"), index, entry)
		coverage_add_gap(ret,
				 (struct gap){ json_unsigned_at(entry, "begin_ns"), json_unsigned_at(entry, "end_ns"),
					       index_of(json_object_get(entry, "cause"), cause_names,
							ARRAY_SIZE(cause_names)) });
	json_array_foreach(json_object_get(json, "merged"), index, entry)
		ret->merged |= 1U << index_of(entry, merged_names, ARRAY_SIZE(merged_names));
	ARRAY_FOREACH(text, texts) {
		_cleanup_free_ char *escaped = text_escaped(json_string_value(json_object_get(json, text->key)) ?: "");

		string_set((char *)ret + text->offset, text->size, escaped ?: "");
	}
	ARRAY_FOREACH(number, numbers)
		*(uint64_t *)((char *)ret + number->offset) = json_unsigned_at(json, number->key);
}
