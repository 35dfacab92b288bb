/* comparison: two profiles side by side, as rates. Things are matched by name, since pids, paths and addresses change
 * with a deploy. */
#pragma once

#include "client/summary.h"

enum side {
	BEFORE,
	AFTER,
	N_SIDES
};

/* Weights are a second. */
struct change {
	uint32_t label, process; /* in the comparison's texts; the second is the name that has most of it */
	uint32_t pid;            /* only if pids are told apart */
	double self[N_SIDES], total[N_SIDES];
	uint64_t n_samples; /* of `self` on both sides */
	bool is_noise;

	uint64_t last_stack;
	double process_rate;
};

DEFINE_VEC(change_vec, struct change);

/* Zeroed apart from its first five members to begin with. */
struct comparison {
	const struct profile *profiles[N_SIDES]; /* the first may be empty */
	enum grouping grouping;
	bool tells_pids_apart;
	const char *only_process; /* a name, or NULL */
	uint32_t only_pid;        /* or 0 */

	struct strtab texts;
	struct change_vec changes; /* largest first */
	struct change whole;
};

int comparison_make(struct comparison *comparison);
void comparison_done(struct comparison *comparison);

static inline double change_of(const double rates[N_SIDES])
{
	return rates[AFTER] - rates[BEFORE];
}

/* Whether two rates differ by no more than chance would have them, given the samples behind both and their times. */
bool is_within_noise(const double rates[N_SIDES], const double seconds[N_SIDES], uint64_t n_samples);
