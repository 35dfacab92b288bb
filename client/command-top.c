#include <inttypes.h>

#include "client/period-text.h"
#include "client/quantity.h"
#include "client/query.h"
#include "client/ranking-table.h"
#include "client/screen.h"
#include "common/clock.h"
#include "common/heap.h"
#include "common/text.h"

#define SPAN_S 10
#define NAMES_WAIT_MS 1000
#define REFRESH_MS 1000
#define PRINTED_ROWS 25

/* The view of a long period changes slowly, and takes longer to build. */
#define REFRESHES_PER_PERIOD 300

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

static void print_totals(const struct top *top, const struct profile *profile, const char *keys, FILE *out)
{
	double due = (double)(profile->samples_taken + profile->samples_lost + profile->samples_throttled);
	struct totals totals = profile_totals(profile);
	double per_second = profile_rate(profile, totals.weight);
	const struct coverage *coverage = &profile->coverage;
	enum grouping grouping = top->choice.grouping;

	if (filter_has_period(&top->request.filter) && !coverage_is_recording(coverage))
		fprintf(out, "Period: %s\n", format_period(coverage).text);
	fprintf(out, "%s %s: ",
		coverage_is_recording(coverage) ? "Recording of"
		: coverage->ends_now            ? "Last"
						: "In",
		format_duration((double)coverage->duration_ns / NS_PER_S).text);
	if (profile->weighs_time)
		fprintf(out, "%.2f cores busy", per_second / 1e9);
	else
		fprintf(out, "%s events a second", format_count(per_second).text);
	fprintf(out, ", %" PRIu64 " samples of %s%s\n", totals.samples, profile_string(profile, profile->event), keys);

	fprintf(out, "Lost %s, ", format_share((double)profile->samples_lost, due).text);
	if (profile->samples_throttled > 0)
		fprintf(out, "throttled %s, ", format_share((double)profile->samples_throttled, due).text);
	fprintf(out, "truncated %s, unnamed %s%s\n",
		format_share((double)totals.truncated_samples, (double)totals.samples).text,
		format_share((double)totals.unnamed_frames, (double)totals.frames).text,
		profile->names_pending > 0 ? " (still reading names)" : "");
	print_period_notes(coverage, &top->request.filter,
			   MERGED_PROCESSES | (grouping == BY_THREAD ? MERGED_THREADS : 0), "", out);
	fputc('\n', out);
}

static int print_once(const struct client *client, const struct top *top, struct complaint *why)
{
	_cleanup_(profile_done) struct profile profile = {};

	heap_favour_speed();
	if (request_samples(client, &top->request, &profile, why) < 0)
		return -ENODATA;
	print_totals(top, &profile, "", stdout);
	return print_ranking(&profile, top->choice.grouping, top->choice.max_rows ?: PRINTED_ROWS, screen_width(),
			     stdout);
}

/* A sentence to a line, since the screen does not wrap. */
static void print_waiting(const char *reason, FILE *out)
{
	char shown[TEXT_ESCAPED_SIZE(sizeof(struct complaint))];

	text_escape(reason, shown);
	for (char *stop = shown; (stop = strstr(stop, ". "));)
		*++stop = '\n';
	fprintf(out, "Waiting for samples... (q quits)\n\n%s\n", shown);
}

/* Returns the view's lines in `ret`. */
static int render(const struct client *client, const struct top *top, char **ret, int *ret_refresh_ms,
		  struct complaint *why)
{
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_(fclosep) FILE *out = NULL;
	int r = request_samples(client, &top->request, &profile, why);
	struct screen_size size = screen_size();
	static size_t length;

	if (r < 0 && r != -ENODATA)
		return r;
	*ret_refresh_ms = (int)MAX(profile.coverage.duration_ns / NS_PER_MS / REFRESHES_PER_PERIOD, REFRESH_MS);
	out = open_memstream(ret, &length);
	if (!out)
		return -ENOMEM;
	if (r == -ENODATA) {
		print_waiting(why->text, out);
		return 0;
	}
	print_totals(top, &profile, " (q quits)", out);
	return print_ranking(&profile, top->choice.grouping, MIN(top->choice.max_rows ?: size.rows, size.rows),
			     size.columns, out);
}

static int refresh_until_quit(const struct client *client, const struct top *top, struct complaint *why)
{
	bool has_screen = false;
	int r, refresh_ms = REFRESH_MS;

	do {
		_cleanup_free_ char *lines = NULL;

		r = render(client, top, &lines, &refresh_ms, why);
		if (r < 0 || !lines)
			break;
		if (!TAKE(has_screen, true))
			screen_enter();
		screen_draw(lines);
	} while (screen_wait(refresh_ms));
	if (has_screen)
		screen_leave();
	return r;
}

int command_top(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl top",
		.synopsis = "[FILTER] [--since TIME] [--until TIME] [--by WHAT] [-n ROWS] [--once]",
		.summary =
			"Shows what used the CPU in the last 10 seconds. On a terminal it refreshes until you press q.",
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
	int r;

	if (query_options_parse(argc, argv, &usage, groups, filter, client) < 0)
		return EXIT_USAGE;
	top.request.detail = detail_for(top.choice.grouping);
	r = top.once || filter->until.kind != MOMENT_UNSET || !screen_is_available()
		    ? print_once(client, &top, &why)
		    : refresh_until_quit(client, &top, &why);
	if (r < 0)
		log_error("%s", r == -ENOMEM ? "Out of memory." : why.text);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
