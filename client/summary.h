/* summary: a profile's totals, and its samples ranked by function, process, thread, image, unit or container. */
#pragma once

#include "common/log.h"
#include "common/profile.h"

struct totals {
	uint64_t samples, weight;
	uint64_t truncated_samples, inferred_samples;
	uint64_t frames, unnamed_frames; /* summed over all samples */
};

struct totals profile_totals(const struct profile *profile);

enum grouping {
	BY_FUNCTION,
	BY_PROCESS,
	BY_THREAD,
	BY_IMAGE,
	BY_UNIT,
	BY_CONTAINER
};

int grouping_parse(const char *text, enum grouping *ret, struct complaint *why);

/* Functions and images are counted apart for each process name, so that a hundred compiler runs make one row. */
struct ranked_row {
	uint32_t function; /* the first one met, when grouping by image */
	uint32_t task;     /* the first one met, or else one with a command line */
	uint32_t n_processes;
	uint32_t last_stack; /* plus one; a recursive function counts once in its total */
	uint64_t self, total;
};

DEFINE_VEC(ranking, struct ranked_row);

/* Heaviest first. */
int profile_rank(const struct profile *profile, enum grouping grouping, struct ranking *out);
