#include "client/analysis/callers.h"
#include "client/analysis/wait-callers.h"
#include "client/commands/commands.h"
#include "client/formats/format.h"
#include "client/formats/headline.h"
#include "client/formats/ranking-table.h"
#include "client/query/nearest-names.h"
#include "client/query/query.h"
#include "client/query/wait-notes.h"
#include "client/terminal/screen.h"
#include "client/view/run.h"
#include "common/heap.h"

#define SPAN_S 10
#define NAMES_WAIT_MS 1000
#define PRINTED_ROWS 25

struct top {
	struct profile_request request;
	struct ranking_choice choice;
	char callers[PATTERN_SIZE];
	bool once, is_json;
};

static int set_once(void *target, const char *value, struct complaint *why)
{
	((struct top *)target)->once = true;
	return 0;
}

static int set_callers(void *target, const char *value, struct complaint *why)
{
	return pattern_add(((struct top *)target)->callers, value, why);
}

static int set_sort(void *target, const char *value, struct complaint *why)
{
	if (!streq(value, "self") && !streq(value, "total"))
		return complain(why, "Cannot sort by '%s'. Use self or total.", value);
	((struct top *)target)->choice.is_by_total = streq(value, "total");
	return 0;
}

static int check_callers(const struct top *top, struct pattern *callers)
{
	struct complaint why;

	if (pattern_compile(callers, top->callers, &why) < 0)
		return log_error_errno(EINVAL, "--callers: %s", why.text);
	if (*top->callers && !grouping_is_by_code(top->choice.grouping))
		return log_error_errno(EINVAL,
				       "--callers goes with --by function, line or image. For the rest, use --focus.");
	return 0;
}

static int print_once(const struct client *client, const struct top *top, const struct pattern *callers,
		      struct complaint *why)
{
	_cleanup_(profile_done) struct profile profile = {};
	struct profile_request request = top->request;
	struct ranking_choice choice = top->choice;
	struct wait_note note = {};
	int r;

	heap_favour_speed();
	if (!*request.filter.focus)
		STRING_SET(request.filter.focus, top->callers);
	r = request_samples(client, &request, &profile, why);
	if (r < 0 && r != -ENODATA)
		return -ENODATA;
	if (!top->is_json || r < 0)
		note = request_wait_note(client, &top->request, &profile.coverage, profile.measure);
	if (r < 0) {
		complaint_add_note(why, &note);
		return r;
	}
	warn_of_unmatched_names(client, &request.filter, &profile.coverage);
	r = *top->callers ? profile_keep_callers(&profile, callers) : profile_name_wait_callers(&profile);
	if (r < 0)
		return r;
	if (profile.stacks.n == 0)
		return complain(why, "None of the selected stacks has a function that matches --callers.");

	choice.max_rows = choice.max_rows ?: PRINTED_ROWS;
	if (top->is_json)
		return format_ranking_json(&profile, choice, stdout);
	print_headline(&profile, &top->request.filter, choice.grouping, note.text, stdout);
	if (*top->callers)
		puts("SELF is the share that a row calls directly, and TOTAL the share that it calls at all.\n");
	return print_ranking(&profile, choice, screen_width(), stdout);
}

/* The interactive view has keys for the rest, or no place for it. */
static bool suits_view(const struct top *top)
{
	enum grouping grouping = top->choice.grouping;

	return !top->once && !top->is_json && !*top->callers && !top->choice.is_by_total && grouping != BY_CPU &&
	       grouping != BY_CGROUP && grouping != BY_PARENT && top->request.filter.until.kind == MOMENT_UNSET;
}

int command_top(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl top",
		.synopsis = "[FILE] [FILTER] [--since TIME] [--until TIME] [--by WHAT] [-n ROWS] [OPTION]...",
		.summary = "Shows what uses the CPU, or what waits. On a terminal it is interactive, and ? lists the "
			   "keys.",
		.examples = "profctl top\n"
			    "profctl top --unit nginx --by line\n"
			    "profctl top --event wait --unit postgresql\n"
			    "profctl top --since 03:10 --until 03:15\n"
			    "profctl top --callers malloc --since 5m\n"
			    "profctl top night.profd --sort total\n",
	};
	static const struct opt opts[] = {
		{ "sort", 0, "WHAT", "self, or total: with all that a row calls", set_sort },
		{ "callers", 0, "REGEX", "Show who calls such functions", set_callers },
		{ "once", 0, NULL, "Print once, even on a terminal", set_once },
		{},
	};
	struct top top = { .request = { .is_brief = true, .span_s = SPAN_S, .wait_ms = NAMES_WAIT_MS } };
	struct filter *filter = &top.request.filter;
	const struct opt_group groups[] = {
		{ "Rows", ranking_opts, &top.choice },
		{ "Options", opts, &top },
		{ "Output", text_or_json_opts, &top.is_json },
		{ "Period", period_opts, filter },
		{},
	};
	_cleanup_(pattern_done) struct pattern callers = {};
	struct operands files = { .n_max = 1 };
	struct complaint why;
	int r = -ENOTTY;

	if (query_options_parse_with_files(argc, argv, &usage, groups, filter, client, &files) < 0 ||
	    check_callers(&top, &callers) < 0)
		return EXIT_USAGE;
	if (query_open_file(client, &files) < 0)
		return EXIT_FAILURE;
	query_adopt_file_event(client, filter);
	filter_choose_waits(filter, top.choice.grouping);
	top.request.detail = detail_for(top.choice.grouping);
	top.request.tells_cpus_apart = top.choice.grouping == BY_CPU;
	if (suits_view(&top) && screen_is_available())
		r = view_run(client, &top.request, &top.choice, &why);
	if (r == -ENOTTY)
		r = print_once(client, &top, &callers, &why);
	if (r < 0)
		log_error("%s", r == -ENOMEM ? "Out of memory." : why.text);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
