/* comparison: two profiles side by side, as rates. Things are matched by name, since pids, paths and addresses change
 * with a deploy. */
#pragma once

#include "client/analysis/summary.h"

enum side {
	BEFORE,
	AFTER,
	N_SIDES
};

/* A period is widened to whole steps of history. Its edges are the steps that then lie partly outside what was asked
 * for. Nothing tells how many of their samples were inside: it may be none or all. */
struct edges {
	const struct profile *steps[2];
	size_t n_steps;
};

enum verdict {
	VERDICT_NOISE,
	VERDICT_GREW,
	VERDICT_SHRANK,
	VERDICT_UNDECIDED, /* it depends on where in the edges the samples were */
};

/* One figure of a row on both sides. Rates are weights a second. */
struct figure {
	double rates[N_SIDES];
	double edge_rates[N_SIDES];       /* the part of `rates` that is in the edges */
	uint64_t n_samples;               /* on both sides */
	double weight_squares;            /* as stack_weight_squares() gives them, on both sides */
	double least_change, most_change; /* between the periods as they were asked for */
	enum verdict verdict;
};

struct change {
	uint32_t label, process; /* in the comparison's texts; the second is the name that has most of it */
	uint32_t pid;            /* only if pids are told apart */
	struct figure self, total;

	uint64_t last_stack;
	double process_rate;
};

DEFINE_VEC(change_vec, struct change);

/* Zeroed apart from its first six members to begin with. */
struct comparison {
	const struct profile *profiles[N_SIDES]; /* the first may be empty */
	enum grouping grouping;
	bool tells_pids_apart;
	const char *only_process;  /* a name, or NULL */
	uint32_t only_pid;         /* or 0 */
	const struct edges *edges; /* one for each side, or NULL to take the periods as they are */

	struct strtab texts;
	struct change_vec changes; /* largest first */
	struct figure whole;
};

int comparison_make(struct comparison *comparison);
void comparison_done(struct comparison *comparison);

static inline double change_of(const double rates[N_SIDES])
{
	return rates[AFTER] - rates[BEFORE];
}

/* Of the row as a whole: noise only if both its figures are, and a change if either is one. */
enum verdict change_verdict(const struct change *change);

/* The recorded time in the period as it was asked for, before it was widened. Never 0. */
double asked_seconds(const struct profile *profile);

/* Whether two rates differ by no more than chance would have them, given the samples behind both and their times. */
bool is_within_noise(const double rates[N_SIDES], const double seconds[N_SIDES], uint64_t n_samples);
