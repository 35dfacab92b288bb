/* trend: two profiles with buckets -> a series of weights for each service, each of its programs, and their functions.
 * A service is a unit, or the processes of one name where there is none. Waits have these for each reason. As in a
 * comparison, everything goes by name. */
#pragma once

#include "client/analysis/comparison.h"
#include "client/analysis/shift.h"

/* Its members are ids in the trend's texts. Those that are 0 stand for all. It is a hash key. */
struct subject {
	uint32_t service, is_unit;
	uint32_t reason; /* an enum wait_reason */
	uint32_t process, function;
};

struct trend_line {
	struct subject subject;
	uint32_t whole; /* the index of the line that this is a part of; a service's is its own */
	uint64_t samples, weight;
	double weight_squares;
	double *weights; /* by bucket; NULL if it is too small ever to matter */
	size_t last_stack;
};

struct trend_bucket {
	enum side side;
	const struct time_bucket *times;
};

DEFINE_VEC(trend_line_vec, struct trend_line);
DEFINE_VEC(trend_bucket_vec, struct trend_bucket);
DEFINE_VEC(double_vec, double);
DEFINE_HASH(subject_hash, struct subject, uint32_t);

struct trend_side {
	struct u32_vec labels;   /* by function */
	struct u32_vec programs; /* by task: the index of its program's line */
	struct u32_vec buckets;  /* the trend's plus one, by the profile's; 0 for one that is left out */
};

/* Zeroed apart from the profiles to begin with. They must have DETAIL_PROGRAMS, and the first may be empty. */
struct trend {
	const struct profile *profiles[N_SIDES];

	struct strtab texts;
	struct trend_bucket_vec buckets; /* without gaps, and without those that have little time */
	struct double_vec seconds;       /* by bucket */
	size_t n_before;
	struct trend_line_vec lines;
	struct subject_hash line_ids; /* plus one */
	struct trend_side sides[N_SIDES];
};

int trend_make(struct trend *trend);
void trend_done(struct trend *trend);

/* For a line that has weights. */
struct series trend_series(const struct trend *trend, const struct trend_line *line, bool follows_whole);

/* Whether a stack of that side counts in the line. */
bool trend_line_has(const struct trend *trend, const struct trend_line *line, enum side side,
		    const struct profile_stack *stack);

/* A stack's rates in a window's baseline and in the window itself, whose seconds are given. */
void trend_rates_of(const struct trend *trend, enum side side, const struct profile_stack *stack,
		    struct bucket_window window, const double seconds[N_SIDES], double ret[N_SIDES]);

/* The seconds in a window's baseline, and in the window. */
void trend_seconds_of(const struct trend *trend, struct bucket_window window, double ret[N_SIDES]);

static inline const char *trend_text(const struct trend *trend, uint32_t id)
{
	return strtab_get(&trend->texts, id);
}
