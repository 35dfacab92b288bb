/* rate-governor: chooses how far to lower the rate, so that profd's CPU time stays within its budget.
 * Reading a large program's symbols is costly but brief, so only a lasting excess counts. */
#pragma once

#include <stdbool.h>

#include "common/clock.h"

#define BUDGET_WINDOW_NS (2 * NS_PER_S)

/* Zeroed to begin with. */
struct rate_governor {
	unsigned slowdown;        /* the rate is halved this many times */
	unsigned n_over, n_under; /* windows in a row */
};

/* What was used in one window. */
struct budget_window {
	uint64_t span_ns, cpu_ns, n_samples;
};

/* `cores` is the budget. Returns whether the slowdown has changed. */
bool rate_governor_observe(struct rate_governor *governor, double cores, struct budget_window window);

/* In cores. It grows with the rate that was asked for, so that only a surprise lowers that. */
double rate_governor_default(uint64_t samples_per_s);
