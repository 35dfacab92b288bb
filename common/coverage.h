/* coverage: the period that an answer really covers, and what is missing or merged in it. */
#pragma once

#include <jansson.h>

#include "common/macro.h"

#define GAPS_LISTED_MAX 64
#define HOST_NAME_SIZE 65

enum gap_cause {
	GAP_NOT_RUNNING,
	GAP_CUT_SHORT, /* the same, after a run whose last samples were not stored */
	GAP_SUSPENDED,
	GAP_NOT_STORED,
	GAP_DAMAGED,
	GAP_OTHER_EVENTS,
	GAP_CLOCK_SET, /* no time is missing: the clock jumped from the beginning to the end */
};

struct gap {
	uint64_t begin_wall_ns, end_wall_ns;
	enum gap_cause cause;
};

/* What old history no longer tells apart. */
enum merged {
	MERGED_THREADS = 1 << 0,
	MERGED_PROCESSES = 1 << 1,
	MERGED_CPUS = 1 << 2,
};

struct coverage {
	uint64_t begin_wall_ns, end_wall_ns; /* 0 for a recording */
	uint64_t duration_ns;                /* that passed, whatever the clock did */
	uint64_t missing_ns;                 /* the part of that which is in gaps */
	uint64_t resolution_ns;              /* the coarsest in the period */
	uint64_t early_ns, late_ns;          /* how far whole steps reach before and after what was asked for */
	uint64_t oldest_wall_ns;             /* of all history, if the question reached back further; or 0 */
	bool ends_now;
	bool is_restricted; /* to the processes of the user who asked */
	bool is_repeated;   /* the clock showed the beginning more than once, and this is the last time */
	unsigned merged;    /* among the samples that the filter selects, or might have */
	uint64_t n_gaps; /* only the longest are listed. One may adjoin the period, if the question reached into it. */
	struct gap gaps[GAPS_LISTED_MAX];
	char problem[256]; /* why the history on disk is left out, or "" */

	char host[HOST_NAME_SIZE]; /* whose samples they are, or "" if that is not known */
	char selection[512];       /* the options of the filter with which a file was exported, or "" */
	bool is_saved;             /* the answer is from a file */
	bool is_whole_run;         /* of a command, so that its totals say more than its rates */
	bool has_no_duration;      /* the file does not tell, and 1 s stands in */
};

void coverage_add_gap(struct coverage *coverage, struct gap gap);

/* Removes the shortest, and keeps the order of the rest. */
void gaps_drop_shortest(struct gap *gaps, size_t n);

/* NULL without memory. */
json_t *coverage_to_json(const struct coverage *coverage);
void coverage_from_json(const json_t *json, struct coverage *ret);

/* 0 if there is none. */
static inline uint64_t json_unsigned_at(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static inline bool coverage_is_recording(const struct coverage *coverage)
{
	return coverage->end_wall_ns == 0;
}

static inline double coverage_recorded_seconds(const struct coverage *coverage)
{
	return (double)(coverage->duration_ns - coverage->missing_ns) / 1e9;
}
