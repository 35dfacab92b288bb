/* One file: the page from client/page/, with one or two profiles as its data. page/profile.js describes that. */

#include <inttypes.h>

#include "client/formats/format-table.h"
#include "client/formats/html-stacks.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/formats/subject.h"
#include "common/clock.h"
#include "common/text.h"

/* The build turns each into a list of numbers. */
static const unsigned char markup[] = {
#include "client/page-markup.inc"
};
static const unsigned char style[] = {
#include "client/page-style.inc"
};
static const unsigned char script[] = {
#include "client/page-script.inc"
};

/* Even if a name did get out of its string, the page could not load or send anything. */
#define HEAD                                                                                                           \
	"<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"                                              \
	"<meta http-equiv=\"Content-Security-Policy\" "                                                                \
	"content=\"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n"

#define DAY_NS (NS_PER_S * 24 * 3600)

/* What the reader can switch between: CPU time, waits, or a comparison of either. */
struct subject {
	const struct profile *profiles[N_SIDES];
	const char *files[N_SIDES];
	bool is_reduced;
	struct stack_run run;
};

struct page {
	struct subject subjects[2];
	size_t n_subjects, n_sides;
	const struct filter *filters; /* by side */
	const char *within;
	const struct diff *diff; /* or NULL */
	struct stack_table table;
};

static void page_done(struct page *page)
{
	stack_table_done(&page->table);
}

/* In a script element only a '<' can begin markup, and JSON has one only in a string. */
static int print_inert(const char *text, size_t size, void *out)
{
	for (const char *bracket; (bracket = memchr(text, '<', size)); text = bracket + 1) {
		fwrite(text, 1, (size_t)(bracket - text), out);
		fputs("\\u003c", out);
		size -= (size_t)(bracket + 1 - text);
	}
	fwrite(text, 1, size, out);
	return 0;
}

/* How many samples of equal weight would have the same noise. */
static double count_independent_samples(const struct profile *profile, const struct totals *totals)
{
	double squares = 0;

	if (!measure_info(profile->measure)->has_waits || totals->weight == 0)
		return (double)totals->samples;
	VEC_FOREACH(stack, &profile->stacks)
		squares += stack_weight_squares(profile, stack);
	return (double)totals->weight * (double)totals->weight / squares;
}

static json_t *describe_side(const struct profile *profile, const struct filter *filter, const char *path)
{
	_cleanup_free_ char *notes = profile_notes(profile, filter, MERGED_THREADS | MERGED_PROCESSES);
	_cleanup_free_ char *host = text_escaped(profile->coverage.host), *file = text_escaped(path_name(path ?: ""));
	struct totals totals = profile_totals(profile);
	struct time_text period = {};

	if (!profile->coverage.has_no_duration)
		period = format_period(&profile->coverage);
	return json_pack("{s:s, s:s, s:s, s:s, s:f, s:f, s:I, s:f, s:s, s:s}", "host", host, "file", file, "period",
			 period.text, "notes", notes, "seconds", profile_seconds(profile), "askedSeconds",
			 asked_seconds(profile), "samples", (json_int_t)totals.samples, "noiseSamples",
			 count_independent_samples(profile, &totals), "truncated",
			 format_share((double)totals.truncated_samples, (double)totals.samples).text, "unnamed",
			 format_share((double)totals.unnamed_frames, (double)totals.frames).text);
}

/* The page is passed on to people who did not see the command. */
static json_t *describe_filter(const struct page *page, const struct profile *profile)
{
	struct filter filter = page->filters[0];
	_cleanup_free_ char *text = NULL;

	if (!measure_info(profile->measure)->has_waits)
		filter.waits = 0;
	if (*page->within && filter_selects_all(&filter))
		return json_string(page->within);
	text = subject_of(&filter);
	if (!text)
		return NULL;
	return json_sprintf("%s%s%s", text, *page->within ? " > " : "", page->within);
}

static json_t *describe_measure(enum measure measure)
{
	const struct measure_info *info = measure_info(measure);

	return json_pack("{s:b, s:b, s:b, s:f, s:s, s:s, s:s, s:s}", "isTime", info->is_time, "isTotal", info->is_total,
			 "hasWaits", info->has_waits, "scale", info->scale, "rateUnit", info->rate_unit, "loadUnit",
			 info->load_unit, "columnTitle", info->page_title, "title", info->amount_title);
}

/* In the zone of the header's period, which the reader's browser may not share. */
static json_t *describe_moment(const struct profile *profile, uint64_t wall_ns)
{
	const char *format = profile->coverage.duration_ns < DAY_NS ? "%T" : "%F %R";

	if (coverage_is_recording(&profile->coverage))
		return json_sprintf("%" PRIu64 " s", (uint64_t)(wall_ns / NS_PER_S));
	return json_string(format_wall_time(wall_ns, format).text);
}

/* Positions, unlike times of day, go on rising when the clock is set back. */
static json_t *describe_buckets(const struct page *page, const struct profile *profile)
{
	const struct time_bucket_vec *first = &page->subjects[0].profiles[0]->buckets;
	json_int_t origin = first->n > 0 ? (json_int_t)first->items->begin_position : 0;
	_cleanup_(json_decrefp) json_t *buckets = json_array();

	VEC_FOREACH(bucket, &profile->buckets) {
		json_t *row = json_pack(
			"{s:I, s:I, s:f, s:o, s:o}", "begin", (json_int_t)bucket->begin_position - origin, "end",
			(json_int_t)bucket->end_position - origin, "seconds", (double)bucket->recorded_ns / NS_PER_S,
			"from", describe_moment(profile, bucket->begin_wall_ns), "to",
			describe_moment(profile, bucket->begin_wall_ns + profile->bucket_ns));

		if (json_array_append_new(buckets, row) < 0)
			return NULL;
	}
	return TAKE_PTR(buckets);
}

static json_t *describe_subject(const struct page *page, const struct subject *subject)
{
	const struct profile *last = subject->profiles[page->n_sides - 1];
	struct wait_reasons_text left_out = {};
	struct widening_advice widening = {};
	_cleanup_(json_decrefp) json_t *sides = json_array();

	if (subject->run.end - subject->run.first > page->n_sides)
		widening = diff_widening_advice(page->diff);
	if (page->filters->waits == 0)
		left_out = wait_reasons_format(WAITS_BY_CHOICE);
	for (size_t side = 0; side < page->n_sides; side++) {
		json_t *row = describe_side(subject->profiles[side], &page->filters[side], subject->files[side]);

		if (json_array_append_new(sides, row) < 0)
			return NULL;
	}
	return json_pack("{s:o, s:s, s:s, s:s, s:b, s:o, s:I, s:O, s:o, s:o}", "filter", describe_filter(page, last),
			 "widening", widening.text, "leftOut", left_out.text, "event",
			 profile_string(last, last->event), "isReduced", subject->is_reduced, "measure",
			 describe_measure(last->measure), "step",
			 (json_int_t)stack_table_step(&page->table, subject->run), "sides", sides, "buckets",
			 describe_buckets(page, last), "tasks", stack_table_tasks(&page->table, subject->run));
}

static json_t *describe_page(const struct page *page)
{
	_cleanup_(json_decrefp) json_t *subjects = json_array();

	for (size_t i = 0; i < page->n_subjects; i++)
		if (json_array_append_new(subjects, describe_subject(page, &page->subjects[i])) < 0)
			return NULL;
	return json_pack("{s:O, s:o, s:o}", "subjects", subjects, "labels", stack_table_labels(&page->table), "files",
			 stack_table_files(&page->table));
}

/* Each side has a column of weights, and for widened periods one more for its edges. */
static int add_subject(struct page *page, struct subject *subject)
{
	subject->run.first = page->table.walk.n_sources;
	for (size_t side = 0; side < page->n_sides; side++)
		if (stack_table_add(&page->table, subject->profiles[side], side) < 0)
			return -ENOMEM;
	for (size_t side = 0; page->diff && side < N_SIDES; side++)
		for (size_t i = 0; i < page->diff->edges[side].n_steps; i++)
			if (stack_table_add(&page->table, page->diff->edges[side].steps[i], N_SIDES + side) < 0)
				return -ENOMEM;
	subject->run.end = page->table.walk.n_sources;
	return 0;
}

static int print_page(struct page *page, FILE *out)
{
	_cleanup_(json_decrefp) json_t *about = NULL;

	stack_table_init(&page->table, page->diff ? page->subjects[0].profiles : NULL);
	for (size_t i = 0; i < page->n_subjects; i++)
		if (add_subject(page, &page->subjects[i]) < 0)
			return -ENOMEM;
	about = describe_page(page);
	if (!about)
		return -ENOMEM;
	fprintf(out, HEAD "<style>\n%.*s</style>\n%.*s", (int)sizeof(style), style, (int)sizeof(markup), markup);
	fputs("<script type=\"application/json\" id=\"about\">", out);
	if (json_dump_callback(about, print_inert, out, JSON_COMPACT) < 0)
		return -ENOMEM;
	fputs("</script>\n<script type=\"application/json\" id=\"sites\">", out);
	stack_table_print_sites(&page->table, out);
	for (size_t i = 0; i < page->n_subjects; i++) {
		fprintf(out, "</script>\n<script type=\"application/json\" id=\"stacks-%zu\">", i);
		if (stack_table_print_stacks(&page->table, page->subjects[i].run, out) < 0)
			return -ENOMEM;
	}
	fprintf(out, "</script>\n<script>\n%.*s</script>\n</html>\n", (int)sizeof(script), script);
	return 0;
}

int format_page(const struct dump *dump, FILE *out)
{
	_cleanup_(page_done) struct page page = { .n_sides = 1, .filters = dump->filter, .within = dump->within };

	page.subjects[page.n_subjects++] =
		(struct subject){ { dump->profile }, { dump->file }, .is_reduced = dump->is_reduced };
	if (dump->other && dump->other->stacks.n > 0)
		page.subjects[page.n_subjects++] =
			(struct subject){ { dump->other }, { dump->file }, .is_reduced = dump->is_other_reduced };
	return print_page(&page, out);
}

int format_diff_html(const void *what, FILE *out)
{
	const struct diff *diff = what;
	_cleanup_(page_done) struct page page = {
		.subjects = { {
			.profiles = { &diff->profiles[BEFORE], &diff->profiles[AFTER] },
			.files = { diff->files[BEFORE], diff->files[AFTER] },
		} },
		.n_subjects = 1,
		.n_sides = N_SIDES,
		.filters = diff->filters,
		.within = "",
		.diff = diff,
	};

	return print_page(&page, out);
}
