#include "daemon/query/period.h"

#include <sys/utsname.h>

#include "daemon/query/stored-spans.h"

struct interval {
	uint64_t begin_at, end_at;
};

void period_done(struct period *period)
{
	if (period->store.met_damage && period->query->met_damage)
		*period->query->met_damage = true;
	sql_close(&period->store);
	pause_vec_done(&period->pauses);
	span_vec_done(&period->spans);
}

static uint64_t whole_second(uint64_t at)
{
	return at / NS_PER_S * NS_PER_S;
}

static uint64_t now_at(const struct query *query)
{
	if (query->slice)
		return VEC_LAST(&query->slice->blocks).times.end_at;
	return timebase_at(&query->history->timebase, query->now_ns);
}

static bool is_recording(const struct query *query)
{
	if (query->slice)
		return !query->slice->head.has_dates;
	return query->history->timebase.stretches.n == 0;
}

static bool may_read_store(const struct query *query)
{
	return query->archive && query->archive->report.is_readable && !query->store_problem;
}

/* After a suspend memory has what the store has already coarsened, and no step may be divided between the two. */
static uint64_t memory_begin_at(const struct query *query)
{
	uint64_t stored_until_at = may_read_store(query) ? query->archive->stored_until_at : 0;

	return MAX(query->history->begin_at, MIN(stored_until_at, whole_second(ns_minus(now_at(query), HISTORY_NS))));
}

static int choose_slice_events(struct period *period, struct complaint *why)
{
	const struct slice_head *head = &period->query->slice->head;
	const char *name = *period->query->filter.event ? period->query->filter.event : head->first_event;
	int event = slice_find_event(head, name), waits = slice_find_event(head, WAIT_EVENT_NAME);
	char names[256] = "";

	for (size_t i = 0; event < 0 && waits >= 0 && streq(name, WALL_EVENT_NAME) && i < head->n_events; i++)
		if (head->events[i].measure == MEASURE_CPU_TIME) {
			period->parts[0] = head->events[i].name;
			period->parts[1] = WAIT_EVENT_NAME;
			period->event = head->events[i];
			period->event.measure = MEASURE_WALL_TIME;
			STRING_SET(period->event.name, WALL_EVENT_NAME);
			period->events = UINT32_C(1) << i | UINT32_C(1) << waits;
			return 0;
		}
	if (event >= 0) {
		period->event = head->events[event];
		period->events = UINT32_C(1) << event;
		return 0;
	}
	for (size_t i = 0, used = 0; i < head->n_events; i++, used = strlen(names))
		snprintf(names + used, sizeof(names) - used, "%s%s", used > 0 ? ", " : "", head->events[i].name);
	return complain(why, "The file has no event named '%s'. It has %s.", name, names);
}

static int choose_events(struct period *period, struct complaint *why)
{
	const struct event_roster *roster = period->query->events;
	const char *name = period->query->filter.event;
	bool is_wall = streq(name, WALL_EVENT_NAME);
	int waits = event_list_find(&roster->all, WAIT_EVENT_NAME), event = (int)roster->first;

	if (is_wall)
		event = event_list_find_cpu_time(&roster->all, roster->first, roster->absent);
	else if (*name)
		event = event_list_find(&roster->all, name);
	if (is_wall && event < 0)
		return complain(why, NO_CLOCK_MESSAGE);

	period->parts[0] = name;
	STRING_SET(period->event.name, name);
	if (event >= 0) {
		period->parts[0] = roster->all.events[event].name;
		period->event = stored_event_of(&roster->all, (size_t)event);
		period->events = UINT32_C(1) << event;
	}
	if (is_wall) {
		period->parts[1] = WAIT_EVENT_NAME;
		STRING_SET(period->event.name, WALL_EVENT_NAME);
		period->event.measure = MEASURE_WALL_TIME;
		period->events = waits < 0 ? 0 : period->events | UINT32_C(1) << waits;
	}
	return 0;
}

static int complain_of_event(const struct query *query, struct complaint *why)
{
	const struct event_list *events;
	char names[256] = "";

	if (query->slice)
		return complain(why, "The file has no time in which that event was sampled.");
	if (filter_has_waits(&query->filter) && is_recording(query))
		return complain(why, "A recording has no waits, only what perf has sampled.");
	if (filter_has_waits(&query->filter))
		return complain(
			why, "profd has no waits for this period. 'profctl status' tells whether it visits threads.");
	events = &query->events->all;
	for (size_t i = 0, used = 0; i < events->n; i++, used = strlen(names))
		if (!(query->events->absent >> i & 1))
			snprintf(names + used, sizeof(names) - used, "%s%s", used > 0 ? ", " : "",
				 events->events[i].name);
	return complain(why, "profd has no event named '%s'. Choose from %s.", query->filter.event, names);
}

/* There is always one, though it may be empty. */
static int add_memory_spans(const struct query *query, uint32_t events, struct span_vec *spans)
{
	const struct timebase *timebase = &query->history->timebase;
	const struct stretch whole = { .end_at = FOREVER_NS };
	const struct stretch *stretches = is_recording(query) ? &whole : timebase->stretches.items;
	uint64_t first_at = memory_begin_at(query);

	for (const struct stretch *stretch = stretches; stretch < stretches + MAX(timebase->stretches.n, 1);
	     stretch++) {
		uint64_t begin_at = MAX(stretch->begin_at, first_at);
		uint64_t end_at = MAX(MIN(stretch->end_at, now_at(query)), begin_at);
		struct span span = { begin_at,
				     end_at,
				     { begin_at, end_at, stretch->wall_offset_s, 1 },
				     .run = timebase->run.id,
				     .n_sleeps = stretch->n_sleeps,
				     .events = stretch->absent_events & events ? 0 : events };

		if (query->has_all_events)
			span.events = ~stretch->absent_events;
		if (stretch->end_at > first_at && span_vec_push(spans, span) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_slice_spans(struct period *period)
{
	const struct slice *slice = period->query->slice;

	VEC_FOREACH(block, &slice->blocks) {
		struct span span = {
			.begin_at = block->times.begin_at,
			.end_at = block->times.end_at,
			.times = block->times,
			.epoch = block->part,
			.counts_key = block - slice->blocks.items,
			.run = block->run,
			.n_sleeps = block->n_sleeps,
			.events = period->events & ~block->events ? 0 : period->events,
			.is_lost = block->is_lost,
			.run_ends_cleanly = block->run_ends_cleanly,
		};

		if (period->query->has_all_events)
			span.events = block->events;
		if (span_vec_push(&period->spans, span) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool has_wall_time(const struct span *span, uint64_t wall_ns)
{
	return wall_ns >= span_wall_ns(span, span->begin_at) && wall_ns < span_wall_ns(span, span->end_at);
}

static size_t count_occurrences(const struct span_vec *spans, uint64_t wall_ns)
{
	size_t n = 0;

	VEC_FOREACH(span, spans)
		n += has_wall_time(span, wall_ns);
	return n;
}

/* For a time that no span has: the gap beside the span that comes nearest to having it, by the offset of the span
 * before that gap. A run with a wrong clock has gaps on both sides that seem to hold most times. */
static uint64_t find_nearest_gap(const struct span_vec *spans, uint64_t wall_ns)
{
	uint64_t least_ns = UINT64_MAX, at;
	size_t n_before = 0;

	for (size_t i = 0; i < spans->n; i++) {
		const struct span *span = &spans->items[i];
		uint64_t begin_ns = span_wall_ns(span, span->begin_at), end_ns = span_wall_ns(span, span->end_at);
		bool is_after = wall_ns >= begin_ns;
		uint64_t distance_ns = is_after ? ns_minus(wall_ns, end_ns) : begin_ns - wall_ns;

		if (distance_ns > least_ns)
			continue;
		least_ns = distance_ns;
		n_before = i + is_after;
	}
	if (n_before == 0) {
		at = shifted(wall_ns, -spans->items[0].times.wall_offset_s);
		return (int64_t)at < 0 ? 0 : at;
	}
	at = shifted(wall_ns, -spans->items[n_before - 1].times.wall_offset_s);
	if (wall_ns < span_wall_ns(&spans->items[n_before - 1], spans->items[n_before - 1].begin_at))
		at = spans->items[n_before - 1].end_at;
	return n_before < spans->n ? MIN(at, spans->items[n_before].begin_at) : at;
}

/* A clock that was set back shows some times twice. This takes the first after `after_at`, or the last if that is 0. */
static uint64_t find_wall_time(const struct span_vec *spans, uint64_t wall_ns, uint64_t after_at)
{
	uint64_t found_at = 0;

	VEC_FOREACH(span, spans) {
		uint64_t at = shifted(wall_ns, -span->times.wall_offset_s);

		if (wall_ns < span_wall_ns(span, span->begin_at))
			continue;
		if (at <= span->end_at - (after_at == 0) && at > after_at && (after_at == 0 || found_at == 0))
			found_at = at;
	}
	if (found_at == 0)
		return find_nearest_gap(spans, wall_ns);
	return found_at;
}

/* An end that is a span ago is a whole second, like a beginning, so that 20s..10s and 10s..now do not overlap. */
static uint64_t resolve_moment(const struct query *query, const struct span_vec *spans, struct moment moment,
			       uint64_t after_at)
{
	if (moment.kind == MOMENT_WALL)
		return find_wall_time(spans, moment.ns, after_at);
	return moment.ns == 0 ? now_at(query) : whole_second(ns_minus(now_at(query), moment.ns));
}

static struct interval resolve(const struct query *query, const struct span_vec *spans)
{
	const struct filter *filter = &query->filter;
	struct interval asked = { query->begin_at, query->end_at };

	if (asked.end_at != 0)
		return asked;
	if (filter->since.kind != MOMENT_UNSET)
		asked.begin_at = resolve_moment(query, spans, filter->since, 0);
	asked.end_at = MIN(resolve_moment(query, spans, filter->until, asked.begin_at), now_at(query));
	if (filter->since.kind == MOMENT_UNSET && query->slice)
		asked.begin_at = spans->items[0].begin_at;
	else if (filter->since.kind == MOMENT_UNSET && !is_recording(query))
		asked.begin_at = whole_second(ns_minus(asked.end_at, query->span_ns));
	return asked;
}

struct query_reach query_reach_of(const struct query *query)
{
	_cleanup_(span_vec_done) struct span_vec spans = {};
	const struct filter *filter = &query->filter;
	struct moment first = filter->since.kind != MOMENT_UNSET ? filter->since : filter->until;
	struct interval asked;

	if (query->slice)
		return (struct query_reach){};
	if (add_memory_spans(query, 0, &spans) < 0 || spans.n == 0)
		return (struct query_reach){ true, true, FOREVER_NS };
	asked = resolve(query, &spans);
	return (struct query_reach){
		.needs_memory = asked.end_at > spans.items[0].begin_at,
		.needs_store =
			query->archive && (asked.begin_at < spans.items[0].begin_at ||
					   (first.kind == MOMENT_WALL && count_occurrences(&spans, first.ns) == 0)),
		.age_ns = ns_minus(now_at(query), asked.begin_at),
	};
}

static int check_times(const struct period *period, struct interval asked, struct complaint *why)
{
	const struct query *query = period->query;
	const struct filter *filter = &query->filter;

	if (query->slice && query->slice->head.is_total && (filter_has_period(filter) || query->end_at != 0))
		return complain(why, NO_TIMES_MESSAGE);
	if (is_recording(query) && (filter->since.kind == MOMENT_WALL || filter->until.kind == MOMENT_WALL))
		return complain(why,
				"A recording has no dates. Count back from its end, as in --since 20s --until 10s.");
	if (query->slice && filter->since.kind == MOMENT_WALL && asked.begin_at >= now_at(query))
		return complain(why, "The period begins after the file ends. A time of day alone means today, so give "
				     "the date too. 'profctl timeline FILE' shows what the file covers.");
	if (filter->since.kind == MOMENT_WALL && asked.begin_at > now_at(query) + NS_PER_S)
		return complain(why,
				"The period begins in the future. A time of day alone means today: for the day before, "
				"write it like 'yesterday 23:50'.");
	if (filter->since.kind != filter->until.kind && asked.begin_at > asked.end_at + NS_PER_S)
		return complain(
			why,
			"The period ends before it begins. Put the earlier time first, as in --since 10m --until 5m.");
	return 0;
}

/* The first and the last stay, without any length, to bound the gaps. False if none has the event. */
static bool keep_spans_of_event(struct span_vec *spans)
{
	bool has_skipped = false, has_event = false;
	size_t n_kept = 0;

	VEC_FOREACH(span, spans) {
		bool is_other = span->events == 0 && !span->is_lost, is_first = span == spans->items;

		span->follows_other_events = has_skipped || is_other;
		has_skipped = is_other;
		has_event |= span->events != 0 && !span->is_lost;
		if (is_other)
			span->begin_at = span->end_at = is_first ? span->begin_at : span->end_at;
		if (!is_other || is_first || span == &VEC_LAST(spans))
			spans->items[n_kept++] = *span;
	}
	spans->n = n_kept;
	return has_event;
}

static enum gap_cause cause_between(const struct span *before, const struct span *after)
{
	if (after->follows_other_events)
		return GAP_OTHER_EVENTS;
	if (before->run == 0 || after->run == 0)
		return GAP_DAMAGED;
	if (before->run != after->run)
		return before->run_ends_cleanly ? GAP_NOT_RUNNING : GAP_CUT_SHORT;
	return before->n_sleeps != after->n_sleeps ? GAP_SUSPENDED : GAP_NOT_STORED;
}

/* A gap is told with the length that it really had, and a jump of the clock in it by itself. */
static int note_pause(struct period *period, const struct span *before, const struct span *after, struct interval asked)
{
	uint64_t begin_at = MAX(before->end_at, asked.begin_at), end_at = MIN(after->begin_at, asked.end_at);
	bool has_jump = before->times.wall_offset_s != after->times.wall_offset_s && asked.begin_at < after->begin_at &&
			after->begin_at < asked.end_at;
	struct gap missing = { span_wall_ns(before, begin_at), span_wall_ns(before, end_at),
			       cause_between(before, after) };
	struct gap jump = { span_wall_ns(before, end_at), span_wall_ns(after, end_at), GAP_CLOCK_SET };

	if (begin_at < end_at && pause_vec_push(&period->pauses, (struct pause){ begin_at, missing }) < 0)
		return -ENOMEM;
	if (has_jump && pause_vec_push(&period->pauses, (struct pause){ end_at, jump }) < 0)
		return -ENOMEM;
	return 0;
}

/* Damage that adjoins the last gap's only makes that longer. */
static void add_gap(struct coverage *coverage, struct gap gap)
{
	struct gap *last = coverage->n_gaps > 0 ? &coverage->gaps[MIN(coverage->n_gaps, GAPS_LISTED_MAX) - 1] : NULL;

	if (last && last->cause == GAP_DAMAGED && gap.cause == GAP_DAMAGED && last->end_wall_ns == gap.begin_wall_ns)
		last->end_wall_ns = gap.end_wall_ns;
	else
		coverage_add_gap(coverage, gap);
}

void period_count_gaps(struct period *period)
{
	struct coverage *coverage = &period->coverage;
	const struct pause_vec *pauses = &period->pauses;
	uint64_t recorded_ns = 0;
	size_t n_pauses = 0;

	coverage->n_gaps = 0;
	VEC_FOREACH(span, &period->spans) {
		for (; n_pauses < pauses->n && pauses->items[n_pauses].at <= span->begin_at; n_pauses++)
			add_gap(coverage, pauses->items[n_pauses].gap);
		if (span->is_lost)
			add_gap(coverage, (struct gap){ span_wall_ns(span, span->begin_at),
							span_wall_ns(span, span->end_at), GAP_DAMAGED });
		else
			recorded_ns += span->end_at - span->begin_at;
	}
	for (; n_pauses < pauses->n; n_pauses++)
		add_gap(coverage, pauses->items[n_pauses].gap);
	/* Like a period that lies in any other gap. */
	if (recorded_ns == 0)
		coverage->duration_ns = 0;
	coverage->missing_ns = ns_minus(coverage->duration_ns, recorded_ns);
}

/* Keeps what overlaps the question, widened to whole steps. */
static void narrow(struct period *period, struct interval asked)
{
	struct coverage *coverage = &period->coverage;
	struct span_vec *spans = &period->spans;
	size_t n_kept = 0;

	if (spans->n > 0 && asked.begin_at < spans->items[0].begin_at)
		coverage->oldest_wall_ns = span_wall_ns(&spans->items[0], spans->items[0].begin_at);
	VEC_FOREACH(span, spans) {
		const struct block_times *times = &span->times;

		if ((span->events == 0 && !span->is_lost) || span->end_at <= asked.begin_at ||
		    span->begin_at >= asked.end_at)
			continue;
		span->begin_at = MAX(span->begin_at, grid_floor(asked.begin_at, times->wall_offset_s, times->step_s));
		span->end_at = MIN(span->end_at, grid_floor(asked.end_at - 1, times->wall_offset_s, times->step_s) +
							 times->step_s * NS_PER_S);
		coverage->resolution_ns = MAX(coverage->resolution_ns, times->step_s * NS_PER_S);
		spans->items[n_kept++] = *span;
	}
	spans->n = n_kept;
	if (n_kept == 0)
		return;
	coverage->begin_wall_ns = span_wall_ns(&spans->items[0], spans->items[0].begin_at);
	coverage->end_wall_ns = span_wall_ns(&VEC_LAST(spans), VEC_LAST(spans).end_at);
	coverage->duration_ns = VEC_LAST(spans).end_at - spans->items[0].begin_at;
	coverage->early_ns = ns_minus(asked.begin_at, spans->items[0].begin_at);
	coverage->late_ns = ns_minus(VEC_LAST(spans).end_at, asked.end_at);
}

static const char *why_store_is_unread(const struct query *query)
{
	if (query->store_problem)
		return query->store_problem;
	if (*query->archive->problem)
		return query->archive->problem;
	return "it is still being opened";
}

static int open_store(struct period *period, bool is_needed)
{
	const struct query *query = period->query;
	int r;

	if (is_needed && !may_read_store(query))
		STRING_SET(period->coverage.problem, why_store_is_unread(query));
	if (!may_read_store(query) || (!is_needed && !query->archive->report.has_late_names))
		return 0;
	r = store_open(&period->store, query->archive->directory, STORE_READ);
	if (r < 0 || !is_needed)
		return r;
	return period_add_stored_spans(period, now_at(query), memory_begin_at(query),
				       period->events == 0 && !period->parts[1]);
}

static int list_spans(struct period *period, struct complaint *why)
{
	const struct query *query = period->query;
	int r = query->slice ? choose_slice_events(period, why) : choose_events(period, why);

	if (r < 0)
		return r;
	if (query->slice)
		return add_slice_spans(period);
	r = open_store(period, query_reach_of(query).needs_store);
	if (r < 0)
		return r;
	return add_memory_spans(query, period->events, &period->spans);
}

static void describe_origin(const struct query *query, struct coverage *coverage)
{
	const struct coverage *saved = query->slice ? &query->slice->head.coverage : NULL;
	struct utsname system;

	if (saved) {
		STRING_SET(coverage->host, saved->host);
		STRING_SET(coverage->selection, saved->selection);
		coverage->is_restricted = saved->is_restricted;
		coverage->is_whole_run = saved->is_whole_run;
		coverage->has_no_duration = saved->has_no_duration;
		coverage->is_saved = true;
	} else if (query->host) {
		STRING_SET(coverage->host, query->host);
		coverage->is_whole_run = true;
		coverage->is_saved = true;
	} else if (uname(&system) == 0) {
		STRING_SET(coverage->host, system.nodename);
	}
}

uint32_t period_list_events(struct period *period, const struct span *span, struct stored_event ret[EVENTS_MAX])
{
	const struct query *query = period->query;
	struct stored_epoch epoch;
	size_t n;

	if (!query->slice && span->epoch != 0) {
		store_read_epoch(&period->store, span->epoch, &epoch);
		return store_list_events(&period->store, &epoch, ret);
	}
	n = query->slice ? query->slice->head.n_events : query->events->all.n;
	for (size_t i = 0; i < n; i++)
		ret[i] = query->slice ? query->slice->head.events[i] : stored_event_of(&query->events->all, i);
	return (uint32_t)((UINT64_C(1) << n) - 1);
}

int period_open(struct period *period, const struct query *query, struct complaint *why)
{
	struct coverage *coverage = &period->coverage;
	const struct filter *filter = &query->filter;
	struct span_vec *spans = &period->spans;
	struct interval asked;
	int r;

	period->query = query;
	coverage->is_restricted = query->viewer.is_restricted;
	describe_origin(query, coverage);
	r = list_spans(period, why);
	if (r < 0)
		return r;
	if (spans->n == 0)
		return -ENOMEM;
	asked = resolve(query, spans);
	r = check_times(period, asked, why);
	if (r < 0)
		return r;
	/* A moment stands for its step, but a period that the clock skipped has nothing. */
	if (filter->since.kind != MOMENT_WALL || filter->until.kind != MOMENT_WALL ||
	    filter->since.ns == filter->until.ns)
		asked.end_at = MAX(asked.end_at, asked.begin_at + 1);
	coverage->is_repeated = filter->since.kind == MOMENT_WALL && count_occurrences(spans, filter->since.ns) > 1;
	/* These stand if nothing is covered. */
	coverage->begin_wall_ns =
		filter->since.kind == MOMENT_WALL ? filter->since.ns : span_wall_ns(&VEC_LAST(spans), asked.begin_at);
	coverage->end_wall_ns = MAX(
		filter->until.kind == MOMENT_WALL ? filter->until.ns : span_wall_ns(&VEC_LAST(spans), asked.end_at), 1);

	if (!keep_spans_of_event(spans))
		return complain_of_event(query, why);
	for (size_t i = 1; i < spans->n; i++) {
		r = note_pause(period, &spans->items[i - 1], &spans->items[i], asked);
		if (r < 0)
			return r;
	}
	narrow(period, asked);
	period_count_gaps(period);
	coverage->ends_now = spans->n > 0 ? VEC_LAST(spans).end_at >= now_at(query) : asked.end_at >= now_at(query);
	if (is_recording(query))
		coverage->begin_wall_ns = coverage->end_wall_ns = coverage->oldest_wall_ns = 0;
	else if (query->slice)
		coverage->ends_now = false;
	if (query->slice && query->slice->head.is_total)
		coverage->resolution_ns = NS_PER_S;
	return 0;
}
