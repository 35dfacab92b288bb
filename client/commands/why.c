#include "client/commands/commands.h"
#include "client/query/inquest.h"
#include "client/query/nearest-names.h"
#include "client/query/no-samples.h"
#include "client/query/query.h"
#include "client/query/wait-notes.h"
#include "common/clock.h"
#include "common/heap.h"

#define SPAN_S 300
#define NAMES_WAIT_MS 1000

#define PERIOD_BUCKETS_MAX 64
#define BEFORE_BUCKETS_MAX 400

/* What went before is six times as long as the period, but for a long period twice as long will do. Old history has
 * long steps, and it takes some of those. */
#define BEFORE_FACTOR 6
#define BEFORE_MIN_S 120
#define BEFORE_AMPLE_S 1800
#define BEFORE_STEPS_MIN 36

/* CPU time, or another event that is asked for; and waits. */
enum {
	RUNNING,
	WAITING,
	N_KINDS
};

struct why {
	struct filter filter;
	struct moment before_from, before_to;
	bool is_json;

	struct profile profiles[N_KINDS][N_SIDES];
	struct trend trends[N_KINDS];
	struct report report;
};

static void why_done(struct why *why)
{
	report_done(&why->report);
	for (size_t kind = 0; kind < N_KINDS; kind++) {
		trend_done(&why->trends[kind]);
		ARRAY_FOREACH(profile, why->profiles[kind])
			profile_done(profile);
	}
}

static int set_before(void *target, const char *value, struct complaint *complaint)
{
	struct why *why = target;

	if (why->before_from.kind != MOMENT_UNSET)
		return complain(complaint, "It is given twice, and takes only one period.");
	return parse_moment_range(value, clock_ns(CLOCK_REALTIME), &why->before_from, &why->before_to, complaint);
}

/* It ends where the period begins, which may be within the period's first bucket. */
static void choose_before(const struct profile *period, struct profile_request *request)
{
	const struct time_bucket *first = period->buckets.items;
	uint64_t period_s = period->coverage.duration_ns / NS_PER_S, width_s = period->bucket_ns / NS_PER_S;
	uint64_t length_s = MIN(MAX(BEFORE_FACTOR * period_s, BEFORE_MIN_S), MAX(BEFORE_AMPLE_S, 2 * period_s));

	length_s = MAX(length_s, BEFORE_STEPS_MIN * period->coverage.resolution_ns / NS_PER_S);
	request->end_position = first->begin_position;
	if (period->buckets.n > 1)
		request->end_position = first->end_position - MIN(howmany(first->recorded_ns, NS_PER_S), width_s);
	request->begin_position = ns_minus(request->end_position, length_s);
	request->n_buckets_max = (unsigned)MIN(length_s / width_s + 2, BEFORE_BUCKETS_MAX);
}

static int request_sides(const struct client *client, const struct why *why, struct filter filter,
			 struct profile profiles[N_SIDES], struct complaint *complaint)
{
	struct profile_request request = {
		.filter = filter,
		.detail = DETAIL_PROGRAMS,
		.span_s = SPAN_S,
		.wait_ms = NAMES_WAIT_MS,
		.n_buckets_max = PERIOD_BUCKETS_MAX,
	};
	int r = request_profile(client, &request, &profiles[AFTER], complaint);

	if (r < 0 || profiles[AFTER].buckets.n == 0)
		return r;
	request.filter.since = why->before_from;
	request.filter.until = why->before_to;
	request.n_buckets_max = BEFORE_BUCKETS_MAX;
	if (why->before_from.kind == MOMENT_UNSET) {
		choose_before(&profiles[AFTER], &request);
		if (request.end_position == 0)
			return 0;
	}
	return request_profile(client, &request, &profiles[BEFORE], complaint);
}

static bool is_only_about_waits(const struct why *why)
{
	return streq(why->filter.event, WAIT_EVENT_NAME);
}

static int request_all(const struct client *client, struct why *why, struct complaint *complaint)
{
	struct filter running = why->filter, waiting = why->filter;
	bool is_about_waits = filter_has_waits(&why->filter);
	int r;

	if (is_about_waits) {
		STRING_SET(running.event, "");
		running.waits = 0;
	}
	r = request_sides(client, why, running, why->profiles[RUNNING], complaint);
	/* For waits alone, CPU time is only evidence, which a file may lack. */
	if (is_only_about_waits(why) && (r < 0 || why->profiles[RUNNING][AFTER].measure == MEASURE_WAIT_TIME)) {
		ARRAY_FOREACH(profile, why->profiles[RUNNING])
			profile_done(profile);
	} else if (r < 0 || (*why->filter.event && !is_about_waits)) {
		return r;
	}

	STRING_SET(waiting.event, WAIT_EVENT_NAME);
	filter_choose_waits(&waiting, BY_FUNCTION);
	r = request_sides(client, why, waiting, why->profiles[WAITING], complaint);
	why->report.has_waits = r == 0;
	return r == -EBADR && !is_about_waits ? 0 : r;
}

static int check_answers(const struct client *client, const struct why *why, struct complaint *complaint)
{
	const struct coverage *before = &why->report.periods[BEFORE], *period = &why->report.periods[AFTER];
	size_t n_stacks = 0, n_buckets = 0;

	for (size_t kind = 0; kind < N_KINDS; kind++) {
		n_stacks += why->profiles[kind][BEFORE].stacks.n + why->profiles[kind][AFTER].stacks.n;
		n_buckets += why->profiles[kind][AFTER].buckets.n;
	}
	if (period->duration_ns == 0 || n_stacks == 0) {
		explain_no_samples(client, &why->filter, period, 0, complaint);
		return -ENODATA;
	}
	if (n_buckets == 0)
		return complain(complaint,
				"The file has only totals, and not the times of its samples. To compare it with "
				"another, use 'profctl diff'.");
	if (why->before_from.kind != MOMENT_UNSET && before->duration_ns == 0)
		return complain(complaint, "--before: Nothing was recorded in that period.");
	if (why->before_from.kind != MOMENT_UNSET && before->begin_wall_ns < period->end_wall_ns &&
	    before->end_wall_ns > period->begin_wall_ns + MAX(period->resolution_ns, before->resolution_ns))
		return complain(complaint, "--before overlaps the period that is asked about. End it earlier.");
	if (!trend_can_be_judged(&why->trends[RUNNING]) && !trend_can_be_judged(&why->trends[WAITING]))
		return complain(
			complaint,
			"There is too little history to tell a change from the load's own variation, which takes %d "
			"steps. 'profctl top' shows what runs.",
			BASELINE_MIN + 1);
	return 0;
}

static int investigate(const struct client *client, struct why *why, struct complaint *complaint)
{
	struct report *report = &why->report;
	size_t first_kind = is_only_about_waits(why) ? WAITING : RUNNING;
	int r = request_all(client, why, complaint);

	if (r < 0)
		return r;
	report->filter = &why->filter;
	for (enum side side = BEFORE; side < N_SIDES; side++)
		report->periods[side] = why->profiles[first_kind][side].coverage;
	for (size_t kind = 0; kind < N_KINDS; kind++) {
		struct trend *trend = &why->trends[kind];

		*trend = (struct trend){ .profiles = { &why->profiles[kind][BEFORE], &why->profiles[kind][AFTER] } };
		if (trend_make(trend) < 0 ||
		    findings_add(&report->findings, trend, why->before_from.kind == MOMENT_UNSET) < 0)
			return complain(complaint, "Out of memory.");
	}
	if (findings_explain_falls(&report->findings, &why->trends[WAITING]) < 0)
		return complain(complaint, "Out of memory.");
	if (is_only_about_waits(why))
		findings_keep_waits(&report->findings);
	r = check_answers(client, why, complaint);
	if (r < 0)
		return r;
	warn_of_unmatched_names(client, &why->filter, &report->periods[AFTER]);
	for (size_t i = 0; i < MIN(report->findings.n, DETAILED_FINDINGS_MAX); i++)
		if (inquest_hold(client, &why->filter, &report->findings.items[i], &report->details[i]) < 0)
			return complain(complaint, "Out of memory.");
	r = why->is_json ? format_report_json(report, stdout) : format_report_text(report, stdout);
	return r < 0 ? complain(complaint, "Out of memory.") : 0;
}

int command_why(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl why",
		.synopsis = "[FILE] [FILTER] [--since TIME] [--until TIME] [--before FROM..TO] [--format text|json]",
		.summary = "Tells what has changed in the last 5 minutes, or in any period, beyond the load's own "
			   "variation:\n"
			   "which service, in CPU time or in waits, where in its code, and since when.",
		.examples = "profctl why\n"
			    "profctl why --since 03:10 --until 03:15\n"
			    "profctl why --unit shop --since 14:00 --before 'yesterday 14:00..15:00'\n",
	};
	static const struct opt opts[] = {
		{ "before", 'b', "FROM..TO", "Compare with this instead of what went just before", set_before },
		{},
	};
	_cleanup_(why_done) struct why why = {};
	struct operands files = { .n_max = 1 };
	const struct opt_group groups[] = {
		{ "Period", period_opts, &why.filter },
		{ "Baseline", opts, &why },
		{ "Output", text_or_json_opts, &why.is_json },
		{},
	};
	struct complaint complaint;

	if (query_options_parse_with_files(argc, argv, &usage, groups, &why.filter, client, &files) < 0)
		return EXIT_USAGE;
	if (query_open_file(client, &files) < 0)
		return EXIT_FAILURE;
	query_adopt_file_event(client, &why.filter);
	heap_favour_speed();
	if (investigate(client, &why, &complaint) < 0) {
		log_error("%s", complaint.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
