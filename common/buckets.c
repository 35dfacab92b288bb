#include "common/buckets.h"

#include <inttypes.h>

#include "common/coverage.h"

json_t *buckets_to_json(const struct time_bucket_vec *buckets)
{
	_cleanup_(json_decrefp) json_t *list = json_array();

	VEC_FOREACH(bucket, buckets) {
		json_t *position = json_sprintf("%" PRIu64 "-%" PRIu64, bucket->begin_position, bucket->end_position);
		json_t *entry = json_pack("{s:I, s:I, s:I, s:I, s:o}", "begin_ns", (json_int_t)bucket->begin_wall_ns,
					  "recorded_ns", (json_int_t)bucket->recorded_ns, "samples",
					  (json_int_t)bucket->samples, "weight", (json_int_t)bucket->weight, "position",
					  position);

		if (json_array_append_new(list, entry) < 0)
			return NULL;
	}
	return TAKE_PTR(list);
}

int buckets_from_json(const json_t *json, struct time_bucket_vec *out)
{
	const json_t *entry;
	size_t index;

	json_array_foreach(json, index, entry) {
		const char *position = json_string_value(json_object_get(entry, "position")) ?: "";
		struct time_bucket bucket = {
			.begin_wall_ns = json_unsigned_at(entry, "begin_ns"),
			.recorded_ns = json_unsigned_at(entry, "recorded_ns"),
			.samples = json_unsigned_at(entry, "samples"),
			.weight = json_unsigned_at(entry, "weight"),
		};
		char *rest;

		bucket.begin_position = strtoull(position, &rest, 10);
		bucket.end_position = strtoull(rest + (*rest == '-'), NULL, 10);
		if (time_bucket_vec_push(out, bucket) < 0)
			return -ENOMEM;
	}
	return 0;
}
