/* buckets: equal stretches of a period, into which an answer can divide its samples. */
#pragma once

#include <jansson.h>

#include "common/vec.h"

struct time_bucket {
	uint64_t begin_wall_ns; /* since the first bucket's beginning, for a recording */
	uint64_t recorded_ns;   /* 0 in a gap. The first and the last bucket may lie partly outside the period. */
	uint64_t samples, weight;
	uint64_t begin_position, end_position; /* which select it in another question */
};

DEFINE_VEC(time_bucket_vec, struct time_bucket);

/* NULL without memory. */
json_t *buckets_to_json(const struct time_bucket_vec *buckets);
int buckets_from_json(const json_t *json, struct time_bucket_vec *out);
