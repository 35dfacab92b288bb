/* summary: a profile's totals, and its samples ranked by function, process, thread, image, unit, container, user or
 * line. */
#pragma once

#include "common/log.h"
#include "common/profile.h"

bool function_is_mark(const struct profile *profile, const struct profile_function *function, const char *name);

struct totals {
	uint64_t samples, weight;
	uint64_t truncated_samples, inferred_samples;
	uint64_t frames, unnamed_frames; /* summed over all samples, without the inlined ones */
};

struct totals profile_totals(const struct profile *profile);

enum grouping {
	BY_FUNCTION,
	BY_PROCESS,
	BY_THREAD,
	BY_IMAGE,
	BY_UNIT,
	BY_CONTAINER,
	BY_USER,
	BY_LINE
};

#define GROUPING_NAMES "function, line, process, thread, image, unit, container or user"

int grouping_parse(const char *text, enum grouping *ret, struct complaint *why);

/* Functions and images are counted apart for each process name, so that a hundred compiler runs make one row. */
struct ranked_row {
	uint32_t function; /* the first one met, when grouping by image */
	uint32_t line;
	uint32_t task; /* the first one met, or else one with a command line */
	uint32_t n_processes;
	uint32_t last_stack; /* plus one; a recursive function counts once in its total */
	uint64_t self, total;
};

DEFINE_VEC(ranking, struct ranked_row);

/* Heaviest first. */
int profile_rank(const struct profile *profile, enum grouping grouping, struct ranking *out);
