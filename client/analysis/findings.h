/* findings: the changes in trends that are beyond their own variation, by service, and likely causes first. */
#pragma once

#include "client/analysis/trend.h"

#define EFFECTS_MAX 3

/* A change in a service's CPU time, or in its waits for one reason. */
struct effect {
	const struct trend *trend;
	const struct trend_line *line; /* in which it shows best */
	struct shift shift;
	double service_rates[N_SIDES]; /* in the same windows */
	double score;
};

struct finding {
	struct effect effects[EFFECTS_MAX]; /* the likeliest cause first */
	size_t n_effects;
	double score;
};

DEFINE_VEC(finding_vec, struct finding);

/* Whether there is a baseline to judge by, before the period or in its first part. */
static inline bool trend_can_be_judged(const struct trend *trend)
{
	return trend->buckets.n > BASELINE_MIN && trend->buckets.n > trend->n_before;
}

/* Adds the trend's to those of other trends over the same time. A change may have begun before the period only if the
 * two sides adjoin. */
int findings_add(struct finding_vec *findings, const struct trend *trend, bool sides_adjoin);

/* For each finding that begins with a fall in CPU time, adds the waits that its service has had instead. */
int findings_explain_falls(struct finding_vec *findings, const struct trend *waits);

/* Takes out all that is about CPU time. */
void findings_keep_waits(struct finding_vec *findings);

/* For a trend whose second side is a peak: the program that has risen most beyond its own variation. False if none has,
 * or if the first side is too short to show that, and `ret` is then the one that has risen most at all; its line is
 * NULL if there is none. */
bool trend_blame(const struct trend *trend, struct effect *ret);
