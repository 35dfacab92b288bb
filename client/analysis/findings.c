#include "client/analysis/findings.h"

#include <math.h>

/* However certain a smaller change is, nobody was paged for it. */
#define CORES_MIN 0.02
#define THREADS_MIN 0.1
#define RISE_SHARE_MIN 0.2     /* of the rate that was expected */
#define FALL_SHARE_MIN 0.3     /* likewise */
#define SERVICE_SHARE_MIN 0.05 /* of its service's rate before */

/* A function follows its program's load only if the rest of that is large enough to measure the load by. */
#define REST_SHARE_MIN 0.2

/* So much more CPU time makes a service's own threads queue, for a CPU or for a lock such as the GIL. */
#define QUEUEING_CORES 0.1

/* The buckets of a program's start are not its usual load. */
#define START_BUCKETS 2
#define RUNNING_BUCKETS (2 * BASELINE_MIN)

/* A few waits in a window that is already chosen need less of a margin than a search of all series and windows. */
#define FOLLOW_UP_MARGIN_SHARE 0.5

DEFINE_VEC(effect_vec, struct effect);

static double scale_of(const struct trend *trend)
{
	return measure_info(trend->profiles[AFTER]->measure)->scale;
}

static double least_change(const struct trend *trend, const struct trend_line *line)
{
	if (line->subject.reason != WAIT_NONE)
		return THREADS_MIN * scale_of(trend);
	return measure_info(trend->profiles[AFTER]->measure)->is_time ? CORES_MIN * scale_of(trend) : 0;
}

static const struct trend_line *service_of(const struct trend *trend, const struct trend_line *line)
{
	return &trend->lines.items[trend->lines.items[line->whole].whole];
}

/* How likely a rise is to be a cause. A wait for another process or for a CPU is mostly the effect of one. */
static double likelihood_of(enum wait_reason reason)
{
	switch (reason) {
	case WAIT_THROTTLED:
		return 1.5;
	case WAIT_NONE:
		return 1;
	case WAIT_LOCK:
	case WAIT_DISK:
	case WAIT_MEMORY:
	case WAIT_STOPPED:
		return 0.5;
	case WAIT_CPU:
		return 0.06;
	default:
		return 0.12;
	}
}

/* Beyond one thread, the number that wait tells more of the pool's size than of the cause's. */
static double score_of(const struct effect *effect)
{
	const struct trend *trend = effect->trend;
	enum wait_reason reason = effect->line->subject.reason;
	double size = fabs(effect->shift.change) / scale_of(trend), seconds[N_SIDES];

	trend_seconds_of(trend, (struct bucket_window){ 0, trend->n_before, trend->buckets.n }, seconds);
	if (reason != WAIT_NONE && size > 1)
		size = 1 + log(size) / 4;
	size *= sqrt(MIN(effect->shift.seconds / seconds[AFTER], 1));
	if (effect->shift.change < 0)
		return size * (reason == WAIT_NONE ? 0.03 : 0.01);
	return size * likelihood_of(reason);
}

static struct effect effect_of(const struct trend *trend, const struct trend_line *line, struct shift shift)
{
	struct series service = trend_series(trend, service_of(trend, line), false);
	struct shift whole = series_judge(&service, shift.window);
	struct effect effect = { trend, line, shift, { whole.before, whole.after }, 0 };

	effect.score = score_of(&effect);
	return effect;
}

static bool matters(const struct trend *trend, const struct trend_line *line, const struct shift *shift)
{
	double size = fabs(shift->change), share_min = shift->change > 0 ? RISE_SHARE_MIN : FALL_SHARE_MIN;

	if (size <= shift->margin || size < least_change(trend, line) ||
	    size < share_min * shift->before * shift->load_factor)
		return false;
	/* Its share also rises when the rest of the program falls away. */
	return shift->load_factor >= 1 || shift->after - shift->before >= size / 3;
}

static bool can_follow_program(const struct trend *trend, const struct trend_line *line, struct window_limits limits)
{
	size_t end = MIN(MAX(limits.earliest, limits.baseline + BASELINE_MIN), trend->buckets.n);
	const double *program = trend->lines.items[line->whole].weights;
	double own = 0, whole = 0;

	for (size_t i = 0; i < end; i++) {
		own += line->weights[i];
		whole += program[i];
	}
	return line->subject.function != 0 && line->subject.reason == WAIT_NONE && own > 0 &&
	       whole - own >= REST_SHARE_MIN * whole;
}

/* A window that begins before the period may have all its change there. */
static bool lasts_into_period(const struct series *series, const struct shift *shift, size_t period)
{
	struct bucket_window part = { shift->window.baseline, period, shift->window.end };

	if (shift->window.first >= period)
		return true;
	return (series_judge(series, part).after - shift->before * shift->load_factor) / shift->change >= 0.5;
}

static int try_line(const struct trend *trend, const struct trend_line *line, struct window_limits limits,
		    int direction, bool follows_program, struct effect_vec *out)
{
	struct series series = trend_series(trend, line, follows_program);
	struct bucket_window window;
	struct effect effect;
	struct shift shift;

	if (!series_find_window(&series, limits, direction, &window))
		return 0;
	shift = series_judge(&series, window);
	if (!matters(trend, line, &shift) || !lasts_into_period(&series, &shift, limits.period))
		return 0;
	effect = effect_of(trend, line, shift);
	if (fabs(shift.change) < SERVICE_SHARE_MIN * effect.service_rates[BEFORE])
		return 0;
	return effect_vec_push(out, effect);
}

static bool ever_reaches(const struct trend *trend, const struct trend_line *line, double rate)
{
	for (size_t i = 0; i < trend->buckets.n; i++)
		if (line->weights[i] >= rate * trend->seconds.items[i])
			return true;
	return false;
}

/* The first bucket after the service's start, if it has run steadily since; or else 0. */
static size_t find_start(const struct trend *trend, const struct trend_line *service)
{
	size_t first = 0;

	while (first < trend->buckets.n && service->weights[first] == 0)
		first++;
	if (first + RUNNING_BUCKETS > trend->buckets.n)
		return 0;
	for (size_t i = first; i < first + RUNNING_BUCKETS; i++)
		if (service->weights[i] == 0)
			return 0;
	return first + START_BUCKETS;
}

/* The time before a service was started is no part of its variation. Where nothing went before the period, a service
 * that started in it is held first against its own beginning, and only then against its absence. */
static int try_line_in_all_ways(const struct trend *trend, const struct trend_line *line, struct window_limits limits,
				struct effect_vec *out)
{
	size_t start = line->subject.reason == WAIT_NONE ? find_start(trend, service_of(trend, line)) : 0, n = out->n;
	bool started_earlier = start <= MAX(limits.earliest, BASELINE_MIN) + START_BUCKETS - 1;
	struct window_limits running = limits;
	int r;

	if (started_earlier || trend->n_before < BASELINE_MIN)
		running.baseline = start;
	/* A function that has only risen with its program's load is left to the program's own line. */
	r = try_line(trend, line, running, 1, can_follow_program(trend, line, running), out);
	if (r < 0 || line->subject.function != 0)
		return r;
	if (started_earlier || running.baseline == 0)
		return try_line(trend, line, running, -1, false, out);
	return out->n > n ? 0 : try_line(trend, line, limits, 1, false, out);
}

static bool are_rivals(const struct effect *a, const struct effect *b)
{
	return service_of(a->trend, a->line) == service_of(b->trend, b->line);
}

/* One change shows in many lines. Of those that have most of it, the one that is furthest beyond its margin tells its
 * time best. A rise counts before a fall, and a change within a service's run before its start. */
static const struct effect *choose_among_rivals(const struct effect *first, const struct effect *end)
{
	const struct effect *best = NULL;
	size_t baseline = 0;
	double highest = 0;

	for (const struct effect *effect = first; effect < end; effect++)
		baseline = MAX(baseline, effect->shift.window.baseline);
	for (const struct effect *effect = first; effect < end; effect++)
		if (effect->shift.window.baseline == baseline)
			highest = MAX(highest, effect->score);
	for (const struct effect *effect = first; effect < end; effect++)
		if (effect->shift.window.baseline == baseline && 2 * effect->score >= highest &&
		    (!best ||
		     fabs(effect->shift.change) / effect->shift.margin > fabs(best->shift.change) / best->shift.margin))
			best = effect;
	return best;
}

static int compare_services(const void *left, const void *right)
{
	const struct effect *a = left, *b = right;

	return CMP(service_of(a->trend, a->line), service_of(b->trend, b->line)) ?: CMP(a->line, b->line);
}

static bool causes_queueing(const struct effect *effect)
{
	return effect->line->subject.reason == WAIT_NONE &&
	       effect->shift.change >= QUEUEING_CORES * scale_of(effect->trend);
}

static bool goes_before(const struct effect *a, const struct effect *b)
{
	if (causes_queueing(a) && b->line->subject.reason == WAIT_LOCK)
		return true;
	if (causes_queueing(b) && a->line->subject.reason == WAIT_LOCK)
		return false;
	return a->score > b->score;
}

static bool is_of_service(const struct finding *finding, const struct effect *effect)
{
	const struct effect *first = &finding->effects[0];

	return first->line->subject.is_unit == effect->line->subject.is_unit &&
	       streq(trend_text(first->trend, first->line->subject.service),
		     trend_text(effect->trend, effect->line->subject.service));
}

static int add_effect(struct finding_vec *findings, const struct effect *effect)
{
	VEC_FOREACH(finding, findings) {
		size_t place = 0;

		if (!is_of_service(finding, effect))
			continue;
		while (place < finding->n_effects && !goes_before(effect, &finding->effects[place]))
			place++;
		finding->score = MAX(finding->score, effect->score);
		if (place == EFFECTS_MAX)
			return 0;
		finding->n_effects = MIN(finding->n_effects + 1, EFFECTS_MAX);
		memmove(&finding->effects[place + 1], &finding->effects[place],
			(finding->n_effects - 1 - place) * sizeof(*effect));
		finding->effects[place] = *effect;
		return 0;
	}
	return finding_vec_push(findings, (struct finding){ { *effect }, 1, effect->score });
}

static int compare_findings(const void *left, const void *right)
{
	return CMP(((const struct finding *)right)->score, ((const struct finding *)left)->score);
}

int findings_add(struct finding_vec *findings, const struct trend *trend, bool sides_adjoin)
{
	_cleanup_(effect_vec_done) struct effect_vec effects = {};
	struct window_limits limits = { .earliest = trend->n_before, .period = trend->n_before };
	double seconds[N_SIDES];

	if (!trend_can_be_judged(trend))
		return 0;
	/* By as much as the period is long, and no more than half of what went before. */
	trend_seconds_of(trend, (struct bucket_window){ 0, trend->n_before, trend->buckets.n }, seconds);
	for (double left = seconds[AFTER]; sides_adjoin && left > 0 && 2 * limits.earliest > trend->n_before;)
		left -= trend->seconds.items[--limits.earliest];

	VEC_FOREACH(line, &trend->lines)
		if (line->weights && ever_reaches(trend, line, least_change(trend, line)) &&
		    try_line_in_all_ways(trend, line, limits, &effects) < 0)
			return -ENOMEM;
	effect_vec_sort(&effects, compare_services);
	for (size_t first = 0, end = 0; first < effects.n; first = end) {
		while (end < effects.n && are_rivals(&effects.items[first], &effects.items[end]))
			end++;
		if (add_effect(findings, choose_among_rivals(effects.items + first, effects.items + end)) < 0)
			return -ENOMEM;
	}
	finding_vec_sort(findings, compare_findings);
	return 0;
}

/* The first of its buckets that does not lie before that one of the other trend. */
static size_t match_bucket(const struct trend *trend, const struct trend *other, size_t index)
{
	const struct trend_bucket *wanted;

	if (index == other->buckets.n)
		return trend->buckets.n;
	wanted = &other->buckets.items[index];
	return VEC_PARTITION(bucket, &trend->buckets,
			     (CMP(bucket->side, wanted->side)
				      ?: CMP(bucket->times->begin_position, wanted->times->begin_position)) < 0);
}

static bool has_effect_like(const struct finding *finding, const struct effect *effect)
{
	for (size_t i = 0; i < finding->n_effects; i++)
		if (finding->effects[i].line->subject.reason == effect->line->subject.reason)
			return true;
	return false;
}

static int explain_fall(struct finding_vec *findings, const struct finding *finding, const struct trend *waits)
{
	const struct effect fall = finding->effects[0];
	struct bucket_window window = { match_bucket(waits, fall.trend, fall.shift.window.baseline),
					match_bucket(waits, fall.trend, fall.shift.window.first),
					match_bucket(waits, fall.trend, fall.shift.window.end) };

	VEC_FOREACH(line, &waits->lines) {
		struct effect effect = { .trend = waits, .line = line };
		struct series series;
		struct shift shift;

		if (!line->weights || line->subject.process != 0 || window.first == window.end ||
		    !is_of_service(finding, &effect) || has_effect_like(finding, &effect))
			continue;
		series = trend_series(waits, line, false);
		shift = series_judge(&series, window);
		shift.margin *= FOLLOW_UP_MARGIN_SHARE;
		if (shift.change < 0 || !matters(waits, line, &shift))
			continue;
		effect = effect_of(waits, line, shift);
		if (add_effect(findings, &effect) < 0)
			return -ENOMEM;
	}
	return 0;
}

int findings_explain_falls(struct finding_vec *findings, const struct trend *waits)
{
	VEC_FOREACH(finding, findings) {
		const struct effect *first = &finding->effects[0];

		if (first->line->subject.reason == WAIT_NONE && first->shift.change < 0 &&
		    explain_fall(findings, finding, waits) < 0)
			return -ENOMEM;
	}
	finding_vec_sort(findings, compare_findings);
	return 0;
}

void findings_keep_waits(struct finding_vec *findings)
{
	size_t n_kept = 0;

	VEC_FOREACH(finding, findings) {
		struct finding kept = {};

		for (size_t i = 0; i < finding->n_effects; i++)
			if (finding->effects[i].line->subject.reason != WAIT_NONE) {
				kept.effects[kept.n_effects++] = finding->effects[i];
				kept.score = MAX(kept.score, finding->effects[i].score);
			}
		if (kept.n_effects > 0)
			findings->items[n_kept++] = kept;
	}
	findings->n = n_kept;
	finding_vec_sort(findings, compare_findings);
}

/* The name decides a tie, since the order of the lines differs between history and an export of it. */
static bool has_risen_more(const struct trend *trend, const struct trend_line *line, double change,
			   const struct effect *than)
{
	return (CMP(change, than->shift.change)
			?: strcmp(trend_text(trend, than->line->subject.process),
				  trend_text(trend, line->subject.process))) > 0;
}

bool trend_blame(const struct trend *trend, struct effect *ret)
{
	struct bucket_window window = { 0, trend->n_before, trend->buckets.n };
	bool is_real = false;

	*ret = (struct effect){};
	VEC_FOREACH(line, &trend->lines) {
		struct series series;
		struct shift shift;

		if (!line->weights || line->subject.process == 0 || line->subject.function != 0 ||
		    window.first == window.end)
			continue;
		series = trend_series(trend, line, false);
		shift = series_judge(&series, window);
		if (shift.after == 0 || (is_real && shift.change <= shift.margin))
			continue;
		if (!ret->line || has_risen_more(trend, line, shift.change, ret) ||
		    (!is_real && shift.change > shift.margin))
			*ret = effect_of(trend, line, shift);
		is_real = ret->shift.change > ret->shift.margin;
	}
	return is_real && trend->n_before >= BASELINE_MIN;
}
