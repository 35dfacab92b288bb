/* headline: what top says above its table. */
#pragma once

#include "client/analysis/summary.h"
#include "common/filter.h"

#define WAIT_NOTE_SIZE 1024

struct headline {
	char span[64];     /* "Last 10.0 s" */
	char load[400];    /* "1.95 cores busy, 1950 samples of cpu-clock" */
	char quality[160]; /* "Lost 0.0%, truncated 0.2%, unnamed 35.7%" */
};

struct headline headline_of(const struct profile *profile);

/* With the period and the notes on it, a line on waits that the profile lacks unless that is "", and a blank line. */
void print_headline(const struct profile *profile, const struct filter *filter, enum grouping grouping,
		    const char *wait_note, FILE *out);
