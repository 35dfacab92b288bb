#include "client/formats/diff.h"

#include <math.h>

#include "client/analysis/gate.h"
#include "client/analysis/wait-callers.h"
#include "client/commands/commands.h"
#include "client/connection/private-daemon.h"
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
#define EXIT_OVER_LIMIT 3

enum basis {
	BASIS_UNSET,
	BASIS_RATES,
	BASIS_TOTALS
};

struct sides {
	struct moment from[N_SIDES], to[N_SIDES];
	struct client clients[N_SIDES];
	enum basis basis;
	bool has_limit;
	double limit_percent;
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

static int set_basis(void *target, const char *value, struct complaint *why)
{
	if (!streq(value, "rates") && !streq(value, "totals"))
		return complain(why, "Cannot compare '%s'. Use rates or totals.", value);
	((struct sides *)target)->basis = streq(value, "rates") ? BASIS_RATES : BASIS_TOTALS;
	return 0;
}

static int set_limit(void *target, const char *value, struct complaint *why)
{
	struct sides *sides = target;
	char *rest;

	sides->has_limit = true;
	sides->limit_percent = strtod(value, &rest);
	if (rest == value || (*rest && !streq(rest + strspn(rest, " "), "%")) || !isfinite(sides->limit_percent) ||
	    sides->limit_percent < 0)
		return complain(why, "'%s' is not a percentage. Write it like 5 or 2.5%%.", value);
	return 0;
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

	if (coverage_is_recording(coverage) || !filter_has_period(&request->filter))
		return 0;
	/* A time goes to profd in whole milliseconds, and both must lie inside the period. */
	if (coverage->early_ns > 0)
		r = request_edge(client, *request, roundup(coverage->begin_wall_ns, NS_PER_MS), diff, side, why);
	if (r == 0 && coverage->late_ns > 0)
		r = request_edge(client, *request, coverage->end_wall_ns - NS_PER_MS, diff, side, why);
	return MIN(r, 0);
}

/* A side without samples is fine, as long as profd was watching. */
static int request_sides(struct profile_request *request, const struct sides *sides, struct diff *diff)
{
	const struct coverage *coverage = &diff->profiles[AFTER].coverage;
	struct complaint why;

	for (enum side side = BEFORE; side < N_SIDES; side++) {
		const struct client *client = &sides->clients[side];
		struct profile *profile = &diff->profiles[side];
		int r;

		request->filter.since = sides->from[side];
		request->filter.until = sides->to[side];
		diff->filters[side] = request->filter;
		r = request_profile(client, request, profile, &why);
		if (r == 0 && (profile_seconds(profile) <= 0 ||
			       (side == AFTER && profile->stacks.n + diff->profiles[BEFORE].stacks.n == 0))) {
			explain_no_samples(client, &request->filter, &profile->coverage, profile->samples_lost, &why);
			if (side == AFTER && !diff->files[AFTER]) {
				struct wait_note note = request_wait_change_note(client, diff->filters, diff->profiles);

				complaint_add_note(&why, &note);
			}
			r = -ENODATA;
		}
		if (r == 0)
			r = request_edges(client, request, diff, side, &why);
		if (r < 0 && diff->files[side])
			return log_error_errno(r, "%s: %s", diff->files[side], why.text);
		if (r < 0)
			return log_error_errno(r, "--%s: %s", side == BEFORE ? "before" : "after", why.text);
	}
	if (coverage->resolution_ns > NS_PER_S && !diff->files[AFTER] &&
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

static int open_sides(const struct client *client, const struct operands *files, struct sides *sides, struct diff *diff)
{
	sides->clients[BEFORE] = *client;
	if (query_open_file(&sides->clients[BEFORE], files) < 0)
		return -EIO;
	sides->clients[AFTER] = sides->clients[BEFORE];
	if (files->n < N_SIDES)
		return 0;
	diff->files[BEFORE] = files->items[BEFORE];
	diff->files[AFTER] = files->items[AFTER];
	return client_open_file(&sides->clients[AFTER], files->items[AFTER]);
}

static bool are_alike(const struct profile *before, const struct profile *after)
{
	const struct measure_info *measure = measure_info(before->measure);

	return measure->total == measure_info(after->measure)->total &&
	       (measure->is_time || streq(profile_string(before, before->event), profile_string(after, after->event)));
}

/* A command that does the same work more slowly keeps a core as busy as before, only for longer. */
static int choose_basis(enum basis basis, struct diff *diff)
{
	struct profile *before = &diff->profiles[BEFORE], *after = &diff->profiles[AFTER];
	bool lacks_duration = before->coverage.has_no_duration || after->coverage.has_no_duration;
	bool are_runs = diff->files[AFTER] && before->coverage.is_whole_run && after->coverage.is_whole_run &&
			!filter_has_period(&diff->filters[BEFORE]) && !filter_has_period(&diff->filters[AFTER]);

	if (!are_alike(before, after))
		return log_error_errno(
			EINVAL,
			"The first file has %s and the second %s, which cannot be compared. Choose an --event "
			"that both have, or write both as folded lines with 'profctl dump'.",
			profile_string(before, before->event), profile_string(after, after->event));
	if (basis == BASIS_RATES && lacks_duration)
		return log_error_errno(EINVAL, "A file that does not tell its duration has no rates to compare.");
	if (basis == BASIS_TOTALS || (basis == BASIS_UNSET && (lacks_duration || are_runs))) {
		before->measure = measure_info(before->measure)->total;
		after->measure = before->measure;
		memset(diff->edges, 0, sizeof(diff->edges));
	}
	return 0;
}

static int apply_limit(struct diff *diff, double limit_percent)
{
	_cleanup_(comparison_done) struct comparison comparison = {};
	struct gate_verdict verdict;

	if (diff_compare(diff, &comparison) < 0) {
		log_oom();
		return EXIT_FAILURE;
	}
	verdict = gate_judge(&comparison, limit_percent);
	if (!verdict.has_failed)
		return EXIT_SUCCESS;
	fflush(stdout);
	if (verdict.row)
		log_error("%s has grown by %.1f%% of the whole, which is over the limit of %g%%.",
			  strtab_get(&comparison.texts, verdict.row->label), verdict.percent, limit_percent);
	else if (isinf(verdict.percent))
		log_error("What is selected is new, which is over the limit of %g%%.", limit_percent);
	else
		log_error("The whole has grown by %.1f%%, which is over the limit of %g%%.%s", verdict.percent,
			  limit_percent,
			  comparison.whole.verdict == VERDICT_NOISE
				  ? " That is within sampling noise, so take more samples."
				  : "");
	return EXIT_OVER_LIMIT;
}

static int check_usage(const struct operands *files, const struct sides *sides, const struct output *output)
{
	if (files->n < N_SIDES && (sides->from[BEFORE].kind == MOMENT_UNSET || sides->from[AFTER].kind == MOMENT_UNSET))
		return log_error_errno(EINVAL, "Give both periods, as in 'profctl diff --before 14:00..14:05 --after "
					       "14:10..14:15', or two files.");
	if (!output->format->write_diff)
		return log_error_errno(EINVAL,
				       "A pprof file holds one period. Write each with 'profctl dump', and compare "
				       "them with 'go tool pprof -diff_base'.");
	return 0;
}

int command_diff(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl diff",
		.synopsis = "[FILTER] ([FILE] --before FROM..TO --after FROM..TO | BEFORE-FILE AFTER-FILE) [OPTION]...",
		.summary = "Compares two periods or files in cores used or threads waiting, largest changes first.",
		.examples = "profctl diff --before 14:00..14:05 --after 14:10..14:15\n"
			    "profctl diff --unit nginx --before 20m..10m --after 10m.. -o diff.html\n"
			    "profctl diff old.pb.gz new.pb.gz --fail-over 5\n",
	};
	static const struct opt opts[] = {
		{ "before", 'b', "FROM..TO", "The first period, such as 14:00..14:05 or 20m..10m", set_before },
		{ "after", 'a', "FROM..TO", "The second; without TO it ends now", set_after },
		{ "compare", 0, "WHAT", "rates, or totals as for two runs of a command", set_basis },
		{ "fail-over", 0, "PERCENT", "Exit with 3 if it has grown by more than this", set_limit },
		{},
	};
	struct profile_request request = { .is_brief = true, .span_s = DUMP_SPAN_S, .wait_ms = DUMP_NAMES_WAIT_MS };
	_cleanup_(diff_done) struct diff diff = {};
	struct operands files = { .n_max = N_SIDES };
	struct ranking_choice choice = {};
	struct output output = {};
	struct sides sides = {};
	const struct opt_group groups[] = {
		{ "Periods", opts, &sides },
		{ "Rows", ranking_opts, &choice },
		{ "Output", output_opts_without_pprof, &output },
		{},
	};

	if (query_options_parse_with_files(argc, argv, &usage, groups, &request.filter, client, &files) < 0 ||
	    output_choose_format(&output) < 0 || check_usage(&files, &sides, &output) < 0 ||
	    query_check_output(&files, output.path) < 0)
		return EXIT_USAGE;
	heap_favour_speed();
	if (open_sides(client, &files, &sides, &diff) < 0)
		return EXIT_FAILURE;
	query_adopt_file_event(&sides.clients[BEFORE], &request.filter);
	filter_choose_waits(&request.filter, choice.grouping);
	/* A format that shows only stacks has no rows to group. */
	request.detail = output.format->detail == DETAIL_NAMES ? DETAIL_NAMES : detail_for(choice.grouping);
	request.tells_cpus_apart = choice.grouping == BY_CPU;
	if (request_sides(&request, &sides, &diff) < 0 || choose_basis(sides.basis, &diff) < 0)
		return EXIT_FAILURE;
	if (!output.format->lacks_notes && name_wait_callers(&diff) < 0) {
		log_oom();
		return EXIT_FAILURE;
	}
	if (output.format->is_report && files.n < N_SIDES)
		STRING_SET(diff.wait_note, request_wait_change_note(sides.clients, diff.filters, diff.profiles).text);
	diff.grouping = choice.grouping;
	diff.max_rows = choice.max_rows;
	if (diff.max_rows == 0)
		diff.max_rows = output.format->is_report && !output.path ? PRINTED_ROWS : SIZE_MAX;
	diff.width = output.path ? 0 : screen_width();
	if (output.format->lacks_notes)
		print_diff_periods(&diff, stderr);
	if (output_write(&output, output.format->write_diff, &diff) < 0)
		return EXIT_FAILURE;
	return sides.has_limit ? apply_limit(&diff, sides.limit_percent) : EXIT_SUCCESS;
}
