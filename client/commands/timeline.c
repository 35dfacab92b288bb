#include <inttypes.h>

#include "client/analysis/comparison.h"
#include "client/analysis/timeline.h"
#include "client/analysis/wait-callers.h"
#include "client/commands/commands.h"
#include "client/formats/quantity.h"
#include "client/formats/timeline-chart.h"
#include "client/query/no-samples.h"
#include "client/query/query.h"
#include "client/query/wait-notes.h"
#include "client/terminal/screen.h"
#include "client/terminal/table.h"
#include "common/clock.h"

#define SPAN_S 3600
#define NAMES_WAIT_MS 1000
#define PRINTED_WIDTH 80
#define WIDTH_MIN 30
#define WIDTH_MAX 400

/* What rose most, or NULL. */
static const struct change *largest_rise(const struct comparison *comparison)
{
	const struct change *best = NULL;

	VEC_FOREACH(change, &comparison->changes)
		if (change->self.rates[AFTER] > 0 &&
		    (!best || change_of(change->self.rates) > change_of(best->self.rates)))
			best = change;
	return best;
}

/* A steady service is not to blame for a peak, however large it is. So this goes by what rose over the usual. */
static int add_culprits(struct table *table, const struct profile *usual, const struct profile *peak)
{
	_cleanup_(comparison_done) struct comparison names = { { usual, peak }, .grouping = BY_PROCESS },
						     pids = { { usual, peak }, BY_PROCESS, .tells_pids_apart = true },
						     functions = { { usual, peak }, .grouping = BY_FUNCTION };
	const struct change *name, *process, *function;
	size_t n_pids = 0;

	if (comparison_make(&names) < 0)
		return -ENOMEM;
	name = largest_rise(&names);
	pids.only_process = functions.only_process = name ? strtab_get(&names.texts, name->label) : "";
	if (comparison_make(&pids) < 0)
		return -ENOMEM;
	VEC_FOREACH(change, &pids.changes)
		n_pids += change->self.rates[AFTER] > 0;
	process = largest_rise(&pids);
	if (name && process && change_of(process->self.rates) > 0.6 * change_of(name->self.rates))
		functions.only_pid = process->pid;
	if (comparison_make(&functions) < 0)
		return -ENOMEM;
	function = largest_rise(&functions);

	if (functions.only_pid)
		table_add(table, "%s[%u]", pids.only_process, functions.only_pid);
	else
		table_add(table, n_pids > 1 ? "%s (%zu pids)" : "%s", pids.only_process, n_pids);
	table_add(table, "%s", function ? strtab_get(&functions.texts, function->label) : "");
	return 0;
}

static int request_buckets(const struct client *client, const struct filter *filter, const struct bucket *first,
			   const struct bucket *last, struct profile *profile, struct complaint *why)
{
	struct profile_request request = { *filter,
					   DETAIL_THREADS,
					   true,
					   SPAN_S,
					   NAMES_WAIT_MS,
					   first->begin_position,
					   .end_position = last->end_position };
	int r;

	request.filter.since = request.filter.until = (struct moment){};
	r = request_profile(client, &request, profile, why);
	if (r == 0 && profile_name_wait_callers(profile) < 0)
		return complain(why, "Out of memory.");
	return r;
}

struct wall_range {
	uint64_t begin_ns, end_ns;
};

static struct wall_range range_of(const struct timeline *timeline, const struct peak *peak)
{
	const struct coverage *coverage = &timeline->coverage;
	struct wall_range range = { timeline->buckets.items[peak->first].begin_wall_ns,
				    timeline->buckets.items[peak->last].begin_wall_ns + timeline->bucket_ns };

	if (!coverage_is_recording(coverage) && peak->first == 0)
		range.begin_ns = coverage->begin_wall_ns;
	if (!coverage_is_recording(coverage) && peak->last + 1 == timeline->buckets.n)
		range.end_ns = coverage->end_wall_ns;
	return range;
}

static int add_peak(const struct client *client, const struct filter *filter, const struct timeline *timeline,
		    const struct peak *peak, struct table *table, struct complaint *why)
{
	const struct bucket *buckets = timeline->buckets.items;
	_cleanup_(profile_done) struct profile usual = {}, during = {};
	struct wall_range range = range_of(timeline, peak);
	int r = request_buckets(client, filter, &buckets[peak->first], &buckets[peak->last], &during, why);

	if (r == 0 && peak->usual != SIZE_MAX && buckets[peak->usual].samples > 0)
		r = request_buckets(client, filter, &buckets[peak->usual], &buckets[peak->usual], &usual, why);
	if (r < 0)
		return r;
	table_add(table, peak->usual == SIZE_MAX ? "-" : "%zu", (size_t)(peak - timeline->peaks) + 1);
	table_add(table, "%s", timeline_format_time(timeline, range.begin_ns).text);
	table_add(table, "%s", timeline_format_time(timeline, range.end_ns).text);
	table_add(table, "%s", format_rate(timeline->measure, buckets[peak->top].rate).text);
	return add_culprits(table, &usual, &during) < 0 ? complain(why, "Out of memory.") : 0;
}

static void print_header(const struct timeline *timeline, const json_t *json, const struct filter *filter,
			 const struct wait_note *note)
{
	double n_lost = json_number_value(json_object_get(json, "samples_lost")) +
			json_number_value(json_object_get(json, "samples_throttled"));
	double n_taken = json_number_value(json_object_get(json, "samples_taken"));

	printf("Period: %s\n", format_period(&timeline->coverage).text);
	print_period_notes(&timeline->coverage, filter, 0, "", stdout);
	if (n_lost > 0)
		printf("Lost or skipped: %s of all samples.\n", format_share(n_lost, n_lost + n_taken).text);
	if (*note->text)
		puts(note->text);
	printf("Each bar is the mean of %s over %s.\n\n", json_string_value(json_object_get(json, "event")) ?: "",
	       format_round_duration(timeline->bucket_ns / NS_PER_S).text);
}

static void print_next_step(const struct timeline *timeline, const struct filter *filter)
{
	bool is_filtered = *filter->event || !filter_selects_all(filter);
	const struct peak *highest = timeline->peaks;
	struct wall_range range;

	for (const struct peak *peak = timeline->peaks; peak < timeline->peaks + timeline->n_peaks; peak++)
		if (timeline->buckets.items[peak->top].rate > timeline->buckets.items[highest->top].rate)
			highest = peak;
	range = range_of(timeline, highest);
	if (highest->usual == SIZE_MAX)
		printf("\nNo peak stands out.\n");
	else if (!coverage_is_recording(&timeline->coverage))
		printf("\nFor peak %zu%s: profctl top %s\n", (size_t)(highest - timeline->peaks) + 1,
		       is_filtered ? ", add your filter to" : "",
		       format_period_options(range.begin_ns, range.end_ns).text);
}

static int print_timeline(const struct client *client, const struct filter *filter, struct complaint *why)
{
	size_t width = MIN(MAX(screen_width() ?: PRINTED_WIDTH, WIDTH_MIN), WIDTH_MAX);
	struct column columns[] = { { "PEAK", true },
				    { "FROM", true },
				    { "TO", true },
				    { "CORES", true },
				    { "PROCESS", false },
				    { "FUNCTION", false },
				    {} };
	_cleanup_(table_done) struct table table = { .columns = columns };
	_cleanup_(timeline_done) struct timeline timeline = {};
	_cleanup_(json_decrefp) json_t *json = NULL;
	struct wait_note note = {};
	char parameters[64];
	int r;

	snprintf(parameters, sizeof(parameters), "last=%u&buckets=%zu", SPAN_S, width - CHART_MARGIN);
	r = request_filtered_json(client, "/v1/timeline", filter, parameters, &json, why);
	if (r < 0)
		return r;
	if (timeline_from_json(json, &timeline) < 0)
		return complain(why, "Out of memory.");
	timeline_find_peaks(&timeline);
	if (filter_has_waits(filter))
		note = request_wait_note(client, &(struct profile_request){ .filter = *filter, .span_s = SPAN_S },
					 &timeline.coverage, timeline.measure);
	if (timeline.n_peaks == 0) {
		explain_no_samples(client, filter, &timeline.coverage, json_unsigned_at(json, "samples_lost"), why);
		complaint_add_note(why, &note);
		return -ENODATA;
	}
	for (size_t i = 0; i < timeline.n_peaks; i++) {
		r = add_peak(client, filter, &timeline, &timeline.peaks[i], &table, why);
		if (r < 0)
			return r;
	}
	print_header(&timeline, json, filter, &note);
	timeline_print_chart(&timeline, width, stdout);
	putchar('\n');
	columns[3].title = measure_info(timeline.measure)->column_title;
	if (table_print(&table, screen_width(), stdout) < 0)
		return complain(why, "Out of memory.");
	print_next_step(&timeline, filter);
	return 0;
}

int command_timeline(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl timeline",
		.synopsis = "[FILTER] [--since TIME] [--until TIME]",
		.summary = "Charts the CPU use or the waits of the last hour, and tells what caused each peak.",
		.examples = "profctl timeline --since 12h\n"
			    "profctl timeline --unit nginx --since yesterday\n",
	};
	struct filter filter = {};
	struct complaint why;

	if (query_options_parse(argc, argv, &usage, (struct opt_group[]){ { "Period", period_opts, &filter }, {} },
				&filter, client) < 0)
		return EXIT_USAGE;
	filter_choose_waits(&filter, BY_FUNCTION);
	if (print_timeline(client, &filter, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
