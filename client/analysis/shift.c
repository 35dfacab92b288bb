#include "client/analysis/shift.h"

#include <math.h>

/* Standard errors of sampling noise. One in 50 million windows passes by chance, and a question tries up to a million
 * that are independent. */
#define SAMPLING_LIMIT 5.5

/* The same for a load's own variation, as a normal deviate, which Student's distribution then widens. Only the few
 * dozen series that are large enough to matter can fail by this. */
#define VARIATION_LIMIT 3.9

/* The baseline is cut into at least so many stretches, so that their variance means something. */
#define STRETCHES_MIN 6

/* A change must go this many times as far as any stretch of the baseline has. Bursts have a long tail, so for a single
 * bucket it is twice that again. */
#define EXTREME_FACTOR 2

struct sums {
	double seconds, weight, rest;
};

static double rest_at(const struct series *series, size_t i)
{
	return series->whole ? MAX(series->whole[i] - series->weights[i], 0) : 0;
}

static void add_bucket(struct sums *sums, const struct series *series, size_t i, double sign)
{
	sums->seconds += sign * series->seconds[i];
	sums->weight += sign * series->weights[i];
	sums->rest += sign * rest_at(series, i);
}

static struct sums sum_up(const struct series *series, size_t first, size_t end)
{
	struct sums sums = {};

	for (size_t i = first; i < end; i++)
		add_bucket(&sums, series, i, 1);
	return sums;
}

/* How far a stretch's rate is from what the baseline leads one to expect. */
static double excess_of(struct sums stretch, struct sums baseline)
{
	if (baseline.rest > 0)
		return (stretch.weight - baseline.weight * stretch.rest / baseline.rest) / stretch.seconds;
	return stretch.weight / stretch.seconds - baseline.weight / baseline.seconds;
}

bool series_find_window(const struct series *series, struct window_limits limits, int direction,
			struct bucket_window *ret)
{
	size_t earliest = MAX(limits.earliest, limits.baseline + BASELINE_MIN),
	       middle = (limits.period + series->n + 1) / 2;
	struct sums baseline = sum_up(series, limits.baseline, MIN(earliest, series->n));
	double best = 0;

	for (size_t first = earliest; first < series->n; add_bucket(&baseline, series, first++, 1)) {
		/* What is shorter than the baseline's buckets would be averaged away there. */
		double seconds_min = 0.9 * baseline.seconds / (double)(first - limits.baseline);
		size_t end_min = first < limits.period ? middle : first + 1;
		struct sums window = {};

		for (size_t end = first + 1; end <= series->n; end++) {
			double excess, score;

			add_bucket(&window, series, end - 1, 1);
			if (end < end_min || window.seconds < seconds_min)
				continue;
			excess = direction * excess_of(window, baseline);
			score = excess * fabs(excess) * window.seconds * baseline.seconds /
				(window.seconds + baseline.seconds);
			if (score <= best)
				continue;
			best = score;
			*ret = (struct bucket_window){ limits.baseline, first, end };
		}
	}
	return best > 0;
}

struct spread {
	double variance;
	double furthest; /* in the direction of the change */
};

/* Of all the stretches of so many buckets in the baseline. */
static struct spread spread_of(const struct series *series, struct bucket_window window, struct sums baseline,
			       size_t length, double direction)
{
	size_t n = window.first - window.baseline;
	struct sums stretch = sum_up(series, window.baseline, window.baseline + length - 1);
	struct spread spread = {};

	for (size_t last = window.baseline + length - 1; last < window.first; last++) {
		double excess;

		add_bucket(&stretch, series, last, 1);
		excess = excess_of(stretch, baseline);
		spread.variance += excess * excess;
		spread.furthest = MAX(spread.furthest, direction * excess);
		add_bucket(&stretch, series, last + 1 - length, -1);
	}
	/* Their mean is the baseline's own, which makes them look nearer to it than they are. */
	spread.variance *= (double)n / (double)(n - length + 1) / (double)(n - length);
	return spread;
}

/* Wallace's approximation of Student's quantile. */
static double widen(double deviate, double degrees)
{
	return sqrt(degrees * expm1(deviate * deviate / (degrees - 0.5)));
}

/* The variance that sampling alone gives the excess of a stretch, times the stretch's seconds. */
static double sampling_variance(const struct series *series, struct sums stretch, struct sums baseline)
{
	double ratio = baseline.rest > 0 ? baseline.weight / baseline.rest : 0;

	return series->sample_weight * (stretch.weight + ratio * ratio * stretch.rest) / stretch.seconds;
}

static double margin_of(const struct series *series, struct bucket_window window, struct sums during,
			struct sums baseline, double direction, double load_factor)
{
	size_t n = window.first - window.baseline;
	double bucket_s = baseline.seconds / (double)n, usual = sampling_variance(series, baseline, baseline);
	double noise =
		(usual + sampling_variance(series, during, baseline)) / 2 * (1 / during.seconds + 1 / baseline.seconds);
	size_t n_during = (size_t)MAX(during.seconds / bucket_s + 0.5, 1), length = MIN(n_during, n / STRETCHES_MIN);
	double stretch_s = (double)length * bucket_s, variation, limit, furthest;

	if (length == 0)
		return SAMPLING_LIMIT * sqrt(noise);
	variation = MAX(spread_of(series, window, baseline, length, direction).variance - usual / stretch_s, 0);
	/* A load drifts, so a mean's variance falls only with the root of its length, and not with the length. */
	variation *= sqrt(MIN(stretch_s / during.seconds, 1)) + sqrt(stretch_s / baseline.seconds);
	furthest = spread_of(series, window, baseline, MIN(n_during, n / 2), direction).furthest;
	/* A part varies about its share, and so by more when the whole is larger. */
	load_factor = MAX(load_factor, 1);
	limit = load_factor * widen(VARIATION_LIMIT, 1.5 * ((double)n / (double)length - 1));
	return MAX(sqrt(SAMPLING_LIMIT * SAMPLING_LIMIT * noise + limit * limit * variation),
		   EXTREME_FACTOR * (1 + 1 / (double)n_during) * load_factor * furthest);
}

struct shift series_judge(const struct series *series, struct bucket_window window)
{
	struct sums baseline = sum_up(series, window.baseline, window.first);
	struct sums during = sum_up(series, window.first, window.end);
	struct shift shift = {
		.window = window,
		.after = during.weight / during.seconds,
		.load_factor = 1,
		.seconds = during.seconds,
	};

	assert(window.baseline <= window.first && window.first < window.end && window.end <= series->n);

	if (window.baseline == window.first) {
		shift.change = shift.after;
		shift.margin = INFINITY;
		return shift;
	}
	shift.before = baseline.weight / baseline.seconds;
	if (baseline.rest > 0)
		shift.load_factor = during.rest / during.seconds / (baseline.rest / baseline.seconds);
	shift.change = excess_of(during, baseline);
	shift.margin = margin_of(series, window, during, baseline, shift.change < 0 ? -1 : 1, shift.load_factor);
	return shift;
}
