/* measure: what the weight of a sample stands for, and how people read it.
 * An amount is a sum of weights. A rate is an amount for each second of a period, divided by the measure's scale:
 * nanoseconds of CPU time a second become cores. Code asks a measure's row for what it needs, and tests for one
 * measure only where what it does has no meaning for any other. */
#pragma once

#include <stdbool.h>

/* These numbers are in stored history, so a new measure goes at the end. */
enum measure {
	MEASURE_COUNT = 0,     /* occurrences of an event, such as cache misses */
	MEASURE_CPU_TIME = 1,  /* nanoseconds on a CPU */
	MEASURE_WAIT_TIME = 2, /* nanoseconds that a thread spends off the CPU */
	MEASURE_WALL_TIME = 3, /* those two together. Only an answer has it. */
	N_STORED_MEASURES,

	/* For a profile that profctl takes as a total: its whole period counts as one second. */
	MEASURE_TOTAL_COUNT = N_STORED_MEASURES,
	MEASURE_TOTAL_TIME,
	MEASURE_TOTAL_WAIT_TIME,
	N_MEASURES,
};

struct measure_info {
	/* Weights are nanoseconds. An amount is then shown in seconds, and a rate with fixed decimals, as the mean
	 * number of things that spend the time. Otherwise a rate is shown as a count, such as 12.3k. */
	bool is_time;
	bool has_waits;
	bool is_total;
	enum measure total; /* the same weights, taken as a total */
	double scale;

	const char *unit;       /* of a weight, in pprof and in JSON */
	const char *pprof_type; /* NULL if pprof's type is the event's name */

	const char *amount_title;    /* "CPU time:   1.50 s" */
	const char *rate_unit;       /* "0.150 cores" */
	const char *rate_unit_short; /* the same in five columns */
	const char *load_unit;       /* in a headline: "0.15 cores busy" */
	const char *mean_unit;       /* after an amount: "(0.150 cores on average)" */
	const char *column_title;    /* of a table's rates */
	const char *page_title;      /* the same on the HTML page */
	const char *axis_title;      /* of a chart's rates, in five columns */

	/* The least rate that fills the live view's chart, so that an idle period does not look busy. */
	double least_full_rate;
};

const struct measure_info *measure_info(enum measure measure);

/* The measure that has this type and unit in pprof. For a type that no row has, the first with the unit; for an
 * unknown unit, a count. */
enum measure measure_from_pprof(const char *type, const char *unit);
