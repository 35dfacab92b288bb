#include "common/measure.h"

#include "common/clock.h"
#include "common/macro.h"

static const struct measure_info measures[N_MEASURES] = {
	[MEASURE_COUNT] = {
		.total = MEASURE_TOTAL_COUNT,
		.scale = 1,
		.unit = "count",
		.amount_title = "Events",
		.rate_unit = "a second",
		.rate_unit_short = "a sec",
		.load_unit = "events a second",
		.mean_unit = "a second",
		.column_title = "PER SEC",
		.page_title = "Per second",
		.axis_title = "/SEC",
		.least_full_rate = 1,
	},
	[MEASURE_CPU_TIME] = {
		.total = MEASURE_TOTAL_TIME,
		.is_time = true,
		.scale = NS_PER_S,
		.unit = "nanoseconds",
		.pprof_type = "cpu",
		.amount_title = "CPU time",
		.rate_unit = "cores",
		.rate_unit_short = "cores",
		.load_unit = "cores busy",
		.mean_unit = "cores on average",
		.column_title = "CORES",
		.page_title = "Cores",
		.axis_title = "CORES",
		.least_full_rate = 0.01,
	},
	[MEASURE_WAIT_TIME] = {
		.total = MEASURE_TOTAL_WAIT_TIME,
		.is_time = true,
		.has_waits = true,
		.scale = NS_PER_S,
		.unit = "nanoseconds",
		.pprof_type = "off_cpu",
		.amount_title = "Waiting",
		.rate_unit = "threads",
		.rate_unit_short = "thrds",
		.load_unit = "threads waiting",
		.mean_unit = "threads on average",
		.column_title = "THREADS",
		.page_title = "Threads",
		.axis_title = "THRDS",
		.least_full_rate = 1,
	},
	[MEASURE_WALL_TIME] = {
		.total = MEASURE_TOTAL_WAIT_TIME,
		.is_time = true,
		.has_waits = true,
		.scale = NS_PER_S,
		.unit = "nanoseconds",
		.pprof_type = "wall",
		.amount_title = "Wall time",
		.rate_unit = "threads",
		.rate_unit_short = "thrds",
		.load_unit = "threads running or waiting",
		.mean_unit = "threads on average",
		.column_title = "THREADS",
		.page_title = "Threads",
		.axis_title = "THRDS",
		.least_full_rate = 1,
	},
	[MEASURE_TOTAL_COUNT] = {
		.total = MEASURE_TOTAL_COUNT,
		.is_total = true,
		.scale = 1,
		.unit = "count",
		.amount_title = "Count",
		.rate_unit = "in all",
		.rate_unit_short = "total",
		.load_unit = "in all",
		.mean_unit = "in all",
		.column_title = "COUNT",
		.page_title = "Count",
		.axis_title = "COUNT",
		.least_full_rate = 1,
	},
	[MEASURE_TOTAL_TIME] = {
		.total = MEASURE_TOTAL_TIME,
		.is_total = true,
		.is_time = true,
		.scale = NS_PER_S,
		.unit = "nanoseconds",
		.pprof_type = "cpu",
		.amount_title = "CPU time",
		.rate_unit = "seconds",
		.rate_unit_short = "s",
		.load_unit = "seconds in all",
		.mean_unit = "seconds in all",
		.column_title = "SECONDS",
		.page_title = "Seconds",
		.axis_title = "SEC",
		.least_full_rate = 1,
	},
	[MEASURE_TOTAL_WAIT_TIME] = {
		.total = MEASURE_TOTAL_WAIT_TIME,
		.is_total = true,
		.is_time = true,
		.has_waits = true,
		.scale = NS_PER_S,
		.unit = "nanoseconds",
		.pprof_type = "wall",
		.amount_title = "Time",
		.rate_unit = "seconds",
		.rate_unit_short = "s",
		.load_unit = "seconds in all",
		.mean_unit = "seconds in all",
		.column_title = "SECONDS",
		.page_title = "Seconds",
		.axis_title = "SEC",
		.least_full_rate = 1,
	},
};

const struct measure_info *measure_info(enum measure measure)
{
	assert(measure < N_MEASURES);
	return &measures[measure];
}

enum measure measure_from_pprof(const char *type, const char *unit)
{
	for (enum measure measure = 0; measure < N_STORED_MEASURES; measure++) {
		const struct measure_info *info = &measures[measure];

		if (info->pprof_type && streq(info->pprof_type, type) && streq(info->unit, unit))
			return measure;
	}
	for (enum measure measure = 0; measure < N_STORED_MEASURES; measure++)
		if (streq(measures[measure].unit, unit))
			return measure;
	return MEASURE_COUNT;
}
