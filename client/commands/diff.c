#include "client/formats/diff.h"
#include "client/analysis/wait-callers.h"
#include "client/commands/commands.h"
#include "client/formats/output.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/query/no-samples.h"
#include "client/query/query.h"
#include "client/query/wait-notes.h"
#include "client/terminal/screen.h"
#include "common/clock.h"
#include "common/heap.h"

#define PRINTED_ROWS 25

struct sides {
	struct moment from[N_SIDES], to[N_SIDES];
};

static int set_side(struct sides *sides, enum side side, const char *value, struct complaint *why)
{
	if (sides->from[side].kind != MOMENT_UNSET)
		return complain(why, "It is given twice, and takes only one period.");
	return parse_moment_range(value, clock_ns(CLOCK_REALTIME), &sides->from[side], &sides->to[side], why);
}

static int set_before(void *target, const char *value, struct complaint *why)
{
	return set_side(target, BEFORE, value, why);
}

static int set_after(void *target, const char *value, struct complaint *why)
{
	return set_side(target, AFTER, value, why);
}

static void diff_done(struct diff *diff)
{
	ARRAY_FOREACH(profile, diff->profiles)
		profile_done(profile);
	for (enum side side = BEFORE; side < N_SIDES; side++)
		ARRAY_FOREACH(step, diff->edge_steps[side])
			profile_done(step);
}

/* Asks for the step that has the millisecond from `wall_ns` on, and adds it to the side's edges. Returns 1 if that
 * leaves no other edge to ask for. */
static int request_edge(const struct client *client, struct profile_request request, uint64_t wall_ns,
			struct diff *diff, enum side side, struct complaint *why)
{
	struct edges *edges = &diff->edges[side];
	struct profile *step = &diff->edge_steps[side][edges->n_steps];
	const struct profile *whole = &diff->profiles[side];
	int r;

	request.filter.since = (struct moment){ MOMENT_WALL, wall_ns };
	request.filter.until = (struct moment){ MOMENT_WALL, wall_ns + NS_PER_MS };
	request.wait_ms = 0;
	r = request_profile(client, &request, step, why);
	if (r < 0)
		return r;
	/* Where the clock showed that time twice this may be another step, so any sample could be in the edge. */
	if (step->coverage.is_repeated || step->coverage.duration_ns == 0 ||
	    step->coverage.duration_ns >= whole->coverage.duration_ns) {
		*edges = (struct edges){ { whole }, 1 };
		return 1;
	}
	edges->steps[edges->n_steps++] = step;
	return 0;
}

static int request_edges(const struct client *client, const struct profile_request *request, struct diff *diff,
			 enum side side, struct complaint *why)
{
	const struct coverage *coverage = &diff->profiles[side].coverage;
	int r = 0;

	if (coverage_is_recording(coverage))
		return 0;
	/* A time goes to profd in whole milliseconds, and both must lie inside the period. */
	if (coverage->early_ns > 0)
		r = request_edge(client, *request, roundup(coverage->begin_wall_ns, NS_PER_MS), diff, side, why);
	if (r == 0 && coverage->late_ns > 0)
		r = request_edge(client, *request, coverage->end_wall_ns - NS_PER_MS, diff, side, why);
	return MIN(r, 0);
}

/* A side without samples is fine, as long as profd was watching. */
static int request_sides(const struct client *client, struct profile_request *request, const struct sides *sides,
			 struct diff *diff)
{
	const struct coverage *coverage = &diff->profiles[AFTER].coverage;
	struct complaint why;

	for (enum side side = BEFORE; side < N_SIDES; side++) {
		struct profile *profile = &diff->profiles[side];
		int r;

		request->filter.since = sides->from[side];
		request->filter.until = sides->to[side];
		diff->filters[side] = request->filter;
		r = request_profile(client, request, profile, &why);
		if (r == 0 && (profile_seconds(profile) <= 0 ||
			       (side == AFTER && profile->stacks.n + diff->profiles[BEFORE].stacks.n == 0))) {
			explain_no_samples(client, &request->filter, &profile->coverage, profile->samples_lost, &why);
			if (side == AFTER) {
				struct wait_note note = request_wait_change_note(client, diff->filters, diff->profiles);

				complaint_add_note(&why, &note);
			}
			r = -ENODATA;
		}
		if (r == 0)
			r = request_edges(client, request, diff, side, &why);
		if (r < 0)
			return log_error_errno(r, "--%s: %s", side == BEFORE ? "before" : "after", why.text);
	}
	if (coverage->resolution_ns > NS_PER_S &&
	    diff_shared_ns(diff) == MAX(coverage->duration_ns, diff->profiles[BEFORE].coverage.duration_ns))
		return log_error_errno(
			EINVAL,
			"History of that age is coarser than these periods: both are %s. Choose periods further apart.",
			format_period(coverage).text);
	return 0;
}

static int name_wait_callers(struct diff *diff)
{
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		if (profile_name_wait_callers(&diff->profiles[side]) < 0)
			return -ENOMEM;
		ARRAY_FOREACH(step, diff->edge_steps[side])
			if (profile_name_wait_callers(step) < 0)
				return -ENOMEM;
	}
	return 0;
}

int command_diff(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl diff",
		.synopsis =
			"[FILTER] --before FROM..TO --after FROM..TO [--by WHAT] [-n ROWS] [--format FORMAT] [-o FILE]",
		.summary = "Compares two periods in cores used or threads waiting, largest changes first.",
		.examples = "profctl diff --before 14:00..14:05 --after 14:10..14:15\n"
			    "profctl diff --unit nginx --before 20m..10m --after 10m.. -o diff.html\n",
	};
	static const struct opt opts[] = {
		{ "before", 'b', "FROM..TO", "The first period, such as 14:00..14:05 or 20m..10m", set_before },
		{ "after", 'a', "FROM..TO", "The second; without TO it ends now", set_after },
		{},
	};
	struct profile_request request = { .is_brief = true, .span_s = DUMP_SPAN_S, .wait_ms = DUMP_NAMES_WAIT_MS };
	_cleanup_(diff_done) struct diff diff = {};
	struct ranking_choice choice = {};
	struct output output = {};
	struct sides sides = {};
	const struct opt_group groups[] = {
		{ "Periods", opts, &sides },
		{ "Rows", ranking_opts, &choice },
		{ "Output", output_opts_without_pprof, &output },
		{},
	};

	if (query_options_parse(argc, argv, &usage, groups, &request.filter, client) < 0 ||
	    output_choose_format(&output) < 0)
		return EXIT_USAGE;
	if (sides.from[BEFORE].kind == MOMENT_UNSET || sides.from[AFTER].kind == MOMENT_UNSET) {
		log_error("Give both periods, as in 'profctl diff --before 14:00..14:05 --after 14:10..14:15'.");
		return EXIT_USAGE;
	}
	if (!output.format->write_diff) {
		log_error("A pprof file holds one period. Write each with 'profctl dump', and compare them with "
			  "'go tool pprof -diff_base'.");
		return EXIT_USAGE;
	}
	heap_favour_speed();
	filter_choose_waits(&request.filter, choice.grouping);
	/* A format that shows only stacks has no rows to group. */
	request.detail = output.format->detail == DETAIL_NAMES ? DETAIL_NAMES : detail_for(choice.grouping);
	if (request_sides(client, &request, &sides, &diff) < 0)
		return EXIT_FAILURE;
	if (!output.format->lacks_notes && name_wait_callers(&diff) < 0) {
		log_oom();
		return EXIT_FAILURE;
	}
	if (output.format->is_report)
		STRING_SET(diff.wait_note, request_wait_change_note(client, diff.filters, diff.profiles).text);
	diff.grouping = choice.grouping;
	diff.max_rows = choice.max_rows;
	if (diff.max_rows == 0)
		diff.max_rows = output.format->is_report && !output.path ? PRINTED_ROWS : SIZE_MAX;
	diff.width = output.path ? 0 : screen_width();
	if (output.format->lacks_notes)
		print_diff_periods(&diff, stderr);
	return output_write(&output, output.format->write_diff, &diff) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
