/* culprit: what is behind a shift in a trend: the program, the call path and any new build. */
#pragma once

#include "client/analysis/trend.h"

#define PATH_STEPS_MAX 64

/* It points into the trend and its profiles. */
struct path_step {
	const char *label; /* the name, a tab, and what tells it from others of that name */
	const struct profile *profile;
	uint32_t function;
	bool follows_gap; /* there are frames before it that differ from stack to stack */
	double rates[N_SIDES];
};

struct build_change {
	const char *image; /* NULL if no build is new */
	const char *ids[N_SIDES];
	size_t bucket; /* in which the new one first ran */
	bool is_known; /* whether any of the program's files has an id, and ran on both sides */
};

struct culprit {
	const char *process;
	/* The functions that each have most of the change, outermost first. A long path loses its beginning. */
	struct path_step path[PATH_STEPS_MAX];
	size_t n_steps;
	const struct path_step
		*own; /* the innermost that is the program's own, or else the last; NULL without a path */
	struct build_change build;
};

/* `ret` must not move afterwards. */
int culprit_find(const struct trend *trend, const struct trend_line *line, const struct shift *shift,
		 struct culprit *ret);

static inline int path_step_name_length(const struct path_step *step)
{
	return (int)strcspn(step->label, "\t");
}
