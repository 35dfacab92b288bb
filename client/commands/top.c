#include "client/analysis/wait-callers.h"
#include "client/commands/commands.h"
#include "client/formats/headline.h"
#include "client/formats/ranking-table.h"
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
	bool once;
};

static int set_once(void *target, const char *value, struct complaint *why)
{
	((struct top *)target)->once = true;
	return 0;
}

static int print_once(const struct client *client, const struct top *top, struct complaint *why)
{
	_cleanup_(profile_done) struct profile profile = {};
	struct wait_note note;
	int r;

	heap_favour_speed();
	r = request_samples(client, &top->request, &profile, why);
	if (r < 0 && r != -ENODATA)
		return -ENODATA;
	note = request_wait_note(client, &top->request, &profile.coverage, profile.measure);
	if (r < 0) {
		complaint_add_note(why, &note);
		return r;
	}
	if (profile_name_wait_callers(&profile) < 0)
		return -ENOMEM;
	print_headline(&profile, &top->request.filter, top->choice.grouping, note.text, stdout);
	return print_ranking(&profile, top->choice.grouping, top->choice.max_rows ?: PRINTED_ROWS, screen_width(),
			     stdout);
}

int command_top(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl top",
		.synopsis = "[FILTER] [--since TIME] [--until TIME] [--by WHAT] [-n ROWS] [--once]",
		.summary = "Shows what uses the CPU, or what waits. On a terminal it is interactive, and ? lists the "
			   "keys.",
		.examples = "profctl top\n"
			    "profctl top --unit nginx --by line\n"
			    "profctl top --event wait --unit postgresql\n"
			    "profctl top --since 03:10 --until 03:15\n",
	};
	static const struct opt opts[] = {
		{ "once", 0, NULL, "Print once, even on a terminal", set_once },
		{},
	};
	struct top top = { .request = { .is_brief = true, .span_s = SPAN_S, .wait_ms = NAMES_WAIT_MS } };
	struct filter *filter = &top.request.filter;
	const struct opt_group groups[] = {
		{ "Rows", ranking_opts, &top.choice }, { "Options", opts, &top }, { "Period", period_opts, filter }, {}
	};
	struct complaint why;
	int r = -ENOTTY;

	if (query_options_parse(argc, argv, &usage, groups, filter, client) < 0)
		return EXIT_USAGE;
	filter_choose_waits(filter, top.choice.grouping);
	top.request.detail = detail_for(top.choice.grouping);
	if (!top.once && filter->until.kind == MOMENT_UNSET && screen_is_available())
		r = view_run(client, &top.request, &top.choice, &why);
	if (r == -ENOTTY)
		r = print_once(client, &top, &why);
	if (r < 0)
		log_error("%s", r == -ENOMEM ? "Out of memory." : why.text);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
