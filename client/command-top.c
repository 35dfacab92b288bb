#include <inttypes.h>

#include "client/quantity.h"
#include "client/query.h"
#include "client/ranking-table.h"
#include "client/screen.h"
#include "common/parse.h"
#include "common/text.h"

#define SPAN_S 10
#define NAMES_WAIT_MS 1000
#define REFRESH_MS 1000
#define PRINTED_ROWS 25

/* Two lines of totals, a blank one, and the titles. */
#define HEADER_ROWS 4

struct top {
	struct profile_request request;
	enum grouping grouping;
	uint64_t max_rows; /* 0 for as many as fit */
	bool once;
};

static int set_by(void *target, const char *value, struct complaint *why)
{
	return grouping_parse(value, &((struct top *)target)->grouping, why);
}

static int set_rows(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a number of rows", 1, INT32_MAX, &((struct top *)target)->max_rows, why);
}

static int set_once(void *target, const char *value, struct complaint *why)
{
	((struct top *)target)->once = true;
	return 0;
}

static void print_totals(const struct profile *profile, const char *keys, FILE *out)
{
	double due = (double)(profile->samples_taken + profile->samples_lost + profile->samples_throttled);
	struct totals totals = profile_totals(profile);
	double per_second = profile->duration_ns > 0 ? (double)totals.weight / profile_seconds(profile) : 0;

	fprintf(out, "%s %s: ", profile->begin_wall_ns ? "Last" : "Recording of",
		format_duration(profile_seconds(profile)).text);
	if (profile->weighs_time)
		fprintf(out, "%.2f cores busy", per_second / 1e9);
	else
		fprintf(out, "%s events a second", format_count(per_second).text);
	fprintf(out, ", %" PRIu64 " samples of %s%s\n", totals.samples, profile_string(profile, profile->event), keys);

	fprintf(out, "Lost %s, ", format_share((double)profile->samples_lost, due).text);
	if (profile->samples_throttled > 0)
		fprintf(out, "throttled %s, ", format_share((double)profile->samples_throttled, due).text);
	fprintf(out, "truncated %s, unnamed %s%s\n\n",
		format_share((double)totals.truncated_samples, (double)totals.samples).text,
		format_share((double)totals.unnamed_frames, (double)totals.frames).text,
		profile->names_pending > 0 ? " (still reading names)" : "");
}

static int print_once(const struct client *client, const struct top *top, struct complaint *why)
{
	_cleanup_(profile_done) struct profile profile = {};
	size_t width = isatty(STDOUT_FILENO) ? screen_size().columns : 0;

	if (request_samples(client, &top->request, &profile, why) < 0)
		return -ENODATA;
	print_totals(&profile, "", stdout);
	return print_ranking(&profile, top->grouping, top->max_rows ?: PRINTED_ROWS, width, stdout);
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
static int render(const struct client *client, const struct top *top, char **ret, struct complaint *why)
{
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_(fclosep) FILE *out = NULL;
	int r = request_samples(client, &top->request, &profile, why);
	struct screen_size size = screen_size();
	static size_t length;

	if (r < 0 && r != -ENODATA)
		return r;
	out = open_memstream(ret, &length);
	if (!out)
		return -ENOMEM;
	if (r == -ENODATA) {
		print_waiting(why->text, out);
		return 0;
	}
	print_totals(&profile, " (q quits)", out);
	return print_ranking(&profile, top->grouping,
			     MIN(top->max_rows ?: size.rows, MAX(size.rows, HEADER_ROWS) - HEADER_ROWS), size.columns,
			     out);
}

static int refresh_until_quit(const struct client *client, const struct top *top, struct complaint *why)
{
	bool has_screen = false;
	int r;

	do {
		_cleanup_free_ char *lines = NULL;

		r = render(client, top, &lines, why);
		if (r < 0 || !lines)
			break;
		if (!TAKE(has_screen, true))
			screen_enter();
		screen_draw(lines);
	} while (screen_wait(REFRESH_MS));
	if (has_screen)
		screen_leave();
	return r;
}

int command_top(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl top",
		.synopsis = "[FILTER] [--by WHAT] [-n ROWS] [--once]",
		.summary =
			"Shows what used the CPU in the last 10 seconds. On a terminal it refreshes until you press q.",
	};
	static const struct opt opts[] = {
		{ "by", 0, "WHAT", GROUPING_NAMES, set_by },
		{ "rows", 'n', "ROWS", "Show at most this many rows", set_rows },
		{ "once", 0, NULL, "Print once, even on a terminal", set_once },
		{},
	};
	struct top top = { .request = { .detail = DETAIL_THREADS, .span_s = SPAN_S, .wait_ms = NAMES_WAIT_MS } };
	struct complaint why;
	int r;

	if (query_options_parse(argc, argv, &usage, opts, &top, &top.request.filter, client) < 0)
		return EXIT_USAGE;
	if (top.grouping == BY_LINE)
		top.request.detail = DETAIL_ADDRESSES;
	r = top.once || !screen_is_available() ? print_once(client, &top, &why)
					       : refresh_until_quit(client, &top, &why);
	if (r < 0)
		log_error("%s", r == -ENOMEM ? "Out of memory." : why.text);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
