/* period-text: what an answer covers, as people read it, in local time. */
#pragma once

#include "common/filter.h"
#include "common/profile.h"

struct time_text {
	char text[160];
};

/* With strftime()'s format. */
struct time_text format_wall_time(uint64_t wall_ns, const char *format);

/* "2026-12-25 14:03:20 CET" */
struct time_text format_moment(uint64_t wall_ns);

/* Both times, and how long it was. */
struct time_text format_wall_range(uint64_t begin_wall_ns, uint64_t end_wall_ns);
struct time_text format_period(const struct coverage *coverage);

/* The options that select just that period, whatever daylight saving has done. */
struct time_text format_period_options(uint64_t begin_wall_ns, uint64_t end_wall_ns);

/* The same as FROM..TO. */
struct time_text format_range_option(uint64_t begin_wall_ns, uint64_t end_wall_ns);

/* A line for each thing that the reader should know: gaps, and what is left out or merged. `shown` has the MERGED_ bits
 * of what the output would tell apart. */
void print_period_notes(const struct coverage *coverage, const struct filter *filter, unsigned shown,
			const char *prefix, FILE *out);

/* Those, and the samples and names that are missing. */
void print_profile_notes(const struct profile *profile, const struct filter *filter, unsigned shown, const char *prefix,
			 FILE *out);

/* The same, allocated; NULL without memory. */
char *profile_notes(const struct profile *profile, const struct filter *filter, unsigned shown);

/* A line, if the profile has names from a perf map that cannot be relied on. */
void print_map_caveat(const struct profile *profile, const char *prefix, FILE *out);

/* "--before FROM..TO --after FROM..TO", for just the steps that two answers cover. */
struct side_options {
	char text[192];
} format_side_options(const struct coverage *before, const struct coverage *after);
