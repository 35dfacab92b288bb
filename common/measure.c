#include "common/measure.h"

#include "common/clock.h"
#include "common/macro.h"

static const struct measure_info measures[N_MEASURES] = {
	[MEASURE_COUNT] = {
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
};

const struct measure_info *measure_info(enum measure measure)
{
	assert(measure < N_MEASURES);
	return &measures[measure];
}

enum measure measure_from_pprof(const char *type, const char *unit)
{
	for (enum measure measure = 0; measure < N_MEASURES; measure++) {
		const struct measure_info *info = &measures[measure];

		if (info->pprof_type && streq(info->pprof_type, type) && streq(info->unit, unit))
			return measure;
	}
	for (enum measure measure = 0; measure < N_MEASURES; measure++)
		if (streq(measures[measure].unit, unit))
			return measure;
	return MEASURE_COUNT;
}
