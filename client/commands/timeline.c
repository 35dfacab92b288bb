#include <inttypes.h>

#include "client/analysis/timeline.h"
#include "client/commands/commands.h"
#include "client/formats/format.h"
#include "client/formats/quantity.h"
#include "client/formats/timeline-chart.h"
#include "client/query/nearest-names.h"
#include "client/query/no-samples.h"
#include "client/query/peak-causes.h"
#include "client/query/query.h"
#include "client/query/wait-notes.h"
#include "client/terminal/screen.h"
#include "client/terminal/table.h"
#include "common/clock.h"

#define SPAN_S 3600
#define SHAPE_VERSION 1
#define PRINTED_WIDTH 80
#define WIDTH_MIN 30
#define WIDTH_MAX 400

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

static void add_peak(const struct timeline *timeline, size_t index, const struct peak_cause *cause, struct table *table)
{
	const struct peak *peak = &timeline->peaks[index];
	struct wall_range range = range_of(timeline, peak);

	table_add(table, peak->stands_out ? "%zu" : "-", index + 1);
	table_add(table, "%s", timeline_format_time(timeline, range.begin_ns).text);
	table_add(table, "%s", timeline_format_time(timeline, range.end_ns).text);
	table_add(table, "%s", format_rate(timeline->measure, timeline->buckets.items[peak->top].rate).text);
	if (cause->pid != 0)
		table_add(table, "%s[%u]", cause->process, cause->pid);
	else
		table_add(table, cause->n_processes > 1 ? "%s (%zu pids)" : "%s", cause->process, cause->n_processes);
	table_add(table, "%s", cause->function);
}

static json_t *describe_peak(const struct timeline *timeline, const struct peak *peak, const struct peak_cause *cause)
{
	struct wall_range range = range_of(timeline, peak);

	return json_pack("{s:I, s:I, s:f, s:s?, s:s?, s:o?, s:I, s:s?}", "begin_ns", (json_int_t)range.begin_ns,
			 "end_ns", (json_int_t)range.end_ns, "rate",
			 timeline->buckets.items[peak->top].rate / measure_info(timeline->measure)->scale, "unit",
			 *cause->unit ? cause->unit : NULL, "process", *cause->process ? cause->process : NULL, "pid",
			 cause->pid ? json_integer(cause->pid) : NULL, "processes", (json_int_t)cause->n_processes,
			 "function", *cause->function ? cause->function : NULL);
}

/* It is the socket's answer, with each bucket's rate and the peaks. */
static int print_as_json(const struct timeline *timeline, const struct peak_cause *causes, json_t *json)
{
	json_t *peaks = json_array(), *entry;
	size_t index;

	json_array_foreach(json_object_get(json, "buckets"), index, entry) {
		const struct bucket *bucket = &timeline->buckets.items[index];

		json_object_set_new(entry, "rate",
				    bucket->seconds > 0
					    ? json_real(bucket->rate / measure_info(timeline->measure)->scale)
					    : json_null());
	}
	for (size_t i = 0; i < timeline->n_peaks; i++)
		if (timeline->peaks[i].stands_out)
			json_array_append_new(peaks, describe_peak(timeline, &timeline->peaks[i], &causes[i]));
	json_object_set_new(json, "version", json_integer(SHAPE_VERSION));
	json_object_set_new(json, "peaks", peaks);
	return print_json_document(json_incref(json), stdout);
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

static void print_next_step(const struct client *client, const struct timeline *timeline, const struct filter *filter)
{
	const struct peak *highest = timeline->peaks;
	_cleanup_free_ char *options = client_format_options(client, filter), *event = filter_format_event(filter);
	struct wall_range range;

	for (const struct peak *peak = timeline->peaks; peak < timeline->peaks + timeline->n_peaks; peak++)
		if (timeline->buckets.items[peak->top].rate > timeline->buckets.items[highest->top].rate)
			highest = peak;
	range = range_of(timeline, highest);
	if (!highest->stands_out)
		printf("\nNo peak stands out.\n");
	else if (!coverage_is_recording(&timeline->coverage))
		printf("\nFor peak %zu: profctl top%s%s %s\n", (size_t)(highest - timeline->peaks) + 1, options ?: "",
		       event ?: "", format_period_options(range.begin_ns, range.end_ns).text);
}

static int print_timeline(const struct client *client, const struct filter *filter, bool is_json, struct complaint *why)
{
	size_t width = MIN(MAX((is_json ? 0 : screen_width()) ?: PRINTED_WIDTH, WIDTH_MIN), WIDTH_MAX);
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
	struct peak_cause causes[PEAKS_MAX];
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
	warn_of_unmatched_names(client, filter, &timeline.coverage);
	r = request_peak_causes(client, filter, &timeline, causes, why);
	if (r < 0)
		return r;
	if (is_json)
		return print_as_json(&timeline, causes, json) < 0 ? complain(why, "Out of memory.") : 0;

	for (size_t i = 0; i < timeline.n_peaks; i++)
		add_peak(&timeline, i, &causes[i], &table);
	print_header(&timeline, json, filter, &note);
	timeline_print_chart(&timeline, width, stdout);
	putchar('\n');
	columns[3].title = measure_info(timeline.measure)->column_title;
	if (table_print(&table, screen_width(), stdout) < 0)
		return complain(why, "Out of memory.");
	print_next_step(client, &timeline, filter);
	return 0;
}

int command_timeline(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl timeline",
		.synopsis = "[FILE] [FILTER] [--since TIME] [--until TIME] [--format text|json]",
		.summary = "Charts the CPU use or the waits of the last hour, and tells what caused each peak.",
		.examples = "profctl timeline --since 12h\n"
			    "profctl timeline --unit nginx --since yesterday\n",
	};
	struct filter filter = {};
	bool is_json = false;
	const struct opt_group groups[] = { { "Period", period_opts, &filter },
					    { "Output", text_or_json_opts, &is_json },
					    {} };
	struct operands files = { .n_max = 1 };
	struct complaint why;

	if (query_options_parse_with_files(argc, argv, &usage, groups, &filter, client, &files) < 0)
		return EXIT_USAGE;
	if (query_open_file(client, &files) < 0)
		return EXIT_FAILURE;
	query_adopt_file_event(client, &filter);
	filter_choose_waits(&filter, BY_FUNCTION);
	if (print_timeline(client, &filter, is_json, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
