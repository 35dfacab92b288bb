#include "client/query/peak-causes.h"

#include "client/analysis/culprit.h"
#include "client/analysis/findings.h"

#define NAMES_WAIT_MS 1000

/* Of the rise of all the processes of one name. */
#define ONE_PROCESS_SHARE 0.6

struct sides {
	struct profile_request requests[N_SIDES];
	struct profile profiles[N_SIDES];
};

static void sides_done(struct sides *sides)
{
	ARRAY_FOREACH(profile, sides->profiles)
		profile_done(profile);
}

static struct profile_request request_for(const struct filter *filter, const struct bucket *first,
					  const struct bucket *last)
{
	struct profile_request request = {
		.filter = *filter,
		.detail = DETAIL_PROGRAMS,
		.span_s = 1,
		.wait_ms = NAMES_WAIT_MS,
		.begin_position = first->begin_position,
		.end_position = last->end_position,
		.n_buckets_max = (unsigned)MAX(last - first + 1, 2),
	};

	request.filter.since = request.filter.until = (struct moment){};
	return request;
}

static int request_sides(const struct client *client, struct sides *sides, struct complaint *why)
{
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		int r = sides->requests[side].end_position == 0
				? 0
				: request_profile(client, &sides->requests[side], &sides->profiles[side], why);

		if (r < 0)
			return r;
	}
	return 0;
}

static int blame(const struct sides *sides, struct peak_cause *cause)
{
	_cleanup_(
		trend_done) struct trend trend = { .profiles = { &sides->profiles[BEFORE], &sides->profiles[AFTER] } };
	const struct subject *subject;
	const struct path_step *own;
	struct culprit culprit;
	struct effect effect;

	if (trend_make(&trend) < 0)
		return -ENOMEM;
	cause->is_beyond_variation = trend_blame(&trend, &effect);
	if (!effect.line)
		return 0;
	if (culprit_find(&trend, effect.line, &effect.shift, &culprit) < 0)
		return -ENOMEM;
	subject = &effect.line->subject;
	own = culprit.own;
	STRING_SET(cause->process, culprit.process);
	STRING_SET(cause->unit, subject->is_unit ? trend_text(&trend, subject->service) : "");
	if (subject->reason != WAIT_NONE)
		snprintf(cause->function, sizeof(cause->function), WAIT_FRAME_PREFIX "%s]%s",
			 wait_reason_name(subject->reason), own ? " in " : "");
	if (own) {
		size_t used = strlen(cause->function);

		snprintf(cause->function + used, sizeof(cause->function) - used, "%.*s%s", path_step_name_length(own),
			 own->label, endswith(own->label, KERNEL_IMAGE_PATH) ? "_[k]" : "");
	}
	return 0;
}

static int find_process(const struct sides *sides, struct peak_cause *cause)
{
	_cleanup_(comparison_done) struct comparison pids = {
		.profiles = { &sides->profiles[BEFORE], &sides->profiles[AFTER] },
		.grouping = BY_PROCESS,
		.tells_pids_apart = true,
		.only_process = cause->process,
	};

	if (comparison_make(&pids) < 0)
		return -ENOMEM;
	VEC_FOREACH(change, &pids.changes) {
		cause->n_processes += change->self.rates[AFTER] > 0;
		if (cause->pid == 0 && change->self.rates[AFTER] > 0 &&
		    change_of(change->self.rates) > ONE_PROCESS_SHARE * change_of(pids.whole.rates))
			cause->pid = change->pid;
	}
	return 0;
}

static int request_cause(const struct client *client, const struct filter *filter, const struct timeline *timeline,
			 const struct peak *peak, struct peak_cause *cause, struct complaint *why)
{
	const struct bucket *buckets = timeline->buckets.items;
	_cleanup_(sides_done) struct sides sides = {};
	int r;

	*cause = (struct peak_cause){};
	sides.requests[AFTER] = request_for(filter, &buckets[peak->first], &buckets[peak->last]);
	if (peak->stands_out)
		sides.requests[BEFORE] = request_for(filter, &buckets[peak->usual_first], &buckets[peak->usual_last]);
	r = request_sides(client, &sides, why);
	if (r < 0)
		return r;
	if (blame(&sides, cause) < 0)
		return complain(why, "Out of memory.");

	ARRAY_FOREACH(request, sides.requests) {
		request->detail = DETAIL_THREADS;
		request->has_no_stacks = true;
		if (*cause->unit)
			STRING_SET(request->filter.unit, cause->unit);
	}
	r = request_sides(client, &sides, why);
	if (r < 0)
		return r;
	return find_process(&sides, cause) < 0 ? complain(why, "Out of memory.") : 0;
}

static bool is_part_of_another(const struct timeline *timeline, const struct peak *peak)
{
	for (const struct peak *other = timeline->peaks; other < timeline->peaks + timeline->n_peaks; other++)
		if (other->prominence > peak->prominence && peak->first <= other->foot_last &&
		    other->foot_first <= peak->last)
			return true;
	return false;
}

int request_peak_causes(const struct client *client, const struct filter *filter, struct timeline *timeline,
			struct peak_cause ret[PEAKS_MAX], struct complaint *why)
{
	struct peak kept[PEAKS_MAX];
	size_t n_kept = 0;

	for (const struct peak *peak = timeline->peaks; peak < timeline->peaks + timeline->n_peaks; peak++) {
		int r = request_cause(client, filter, timeline, peak, &ret[n_kept], why);

		if (r < 0)
			return r;
		if (ret[n_kept].is_beyond_variation || !is_part_of_another(timeline, peak))
			kept[n_kept++] = *peak;
	}
	memcpy(timeline->peaks, kept, n_kept * sizeof(*kept));
	timeline->n_peaks = n_kept;
	return 0;
}
