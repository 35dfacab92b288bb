/* timeline: CPU use in equal buckets of time, and its peaks. */
#pragma once

#include "common/profile.h"
#include "common/vec.h"

#define PEAKS_MAX 5

struct bucket {
	uint64_t begin_wall_ns; /* since its start, for a recording */
	uint64_t begin_position, end_position;
	double seconds; /* that were recorded; 0 in a gap */
	double rate;    /* weight a second */
	uint64_t samples;
};

DEFINE_VEC(bucket_vec, struct bucket);

struct peak {
	size_t first, last, top; /* buckets */
	double prominence;
	/* Unless the load is steady: all of the rise that it is the summit of, and the buckets to compare it with. */
	size_t foot_first, foot_last;
	size_t usual_first, usual_last;
	bool stands_out;
};

struct timeline {
	struct coverage coverage;
	enum measure measure;
	uint64_t bucket_ns;
	struct bucket_vec buckets;
	struct peak peaks[PEAKS_MAX]; /* in order of time */
	size_t n_peaks;
};

void timeline_done(struct timeline *timeline);

/* From /v1/timeline. `ret` starts zeroed. */
int timeline_from_json(const json_t *json, struct timeline *ret);

/* There is at least one if any bucket has samples. */
void timeline_find_peaks(struct timeline *timeline);
