#include "client/analysis/gate.h"

#include <math.h>

static double percent_of(double change, double whole)
{
	if (whole > 0)
		return 100 * change / whole;
	return change > 0 ? INFINITY : 0;
}

struct gate_verdict gate_judge(const struct comparison *comparison, double limit_percent)
{
	const struct figure *whole = &comparison->whole;
	struct gate_verdict verdict = { .percent = percent_of(change_of(whole->rates), whole->rates[BEFORE]) };
	double gone = 0;

	/* A growth of just the limit passes, whatever the rounding. */
	limit_percent *= 1 + 1e-9;
	verdict.has_failed = verdict.percent > limit_percent;
	if (verdict.has_failed || whole->verdict == VERDICT_SHRANK)
		return verdict;
	VEC_FOREACH(change, &comparison->changes)
		if (change->total.rates[AFTER] == 0)
			gone += change->self.rates[BEFORE];
	VEC_FOREACH(change, &comparison->changes) {
		double growth = change_of(change->self.rates) - (change->total.rates[BEFORE] == 0 ? gone : 0);
		double percent = percent_of(growth, whole->rates[BEFORE]);

		if (change->self.verdict == VERDICT_GREW && percent > limit_percent)
			return (struct gate_verdict){ true, change, percent };
	}
	return verdict;
}
