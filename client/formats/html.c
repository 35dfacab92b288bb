/* One file: the page from client/page/, with a call tree as its data. page/tree.js describes that. */

#include <inttypes.h>
#include <sys/utsname.h>

#include "client/analysis/call-walk.h"
#include "client/formats/diff.h"
#include "client/formats/format.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/formats/subject.h"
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

struct page {
	const struct profile *profiles[N_SIDES];
	const struct filter *filters;
	const char *within;
	size_t n_sides;
	struct call_walk walk;
	const struct diff *diff; /* or NULL */
	size_t n_columns;        /* a weight for each side, and for widened periods one more for each side's edges */
	uint64_t step;           /* divides every weight, which keeps the numbers short */
	FILE *out;
};

static void page_done(struct page *page)
{
	call_walk_done(&page->walk);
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

static json_t *describe_side(const struct profile *profile, const struct filter *filter)
{
	_cleanup_free_ char *notes = profile_notes(profile, filter, 0);
	struct totals totals = profile_totals(profile);

	return json_pack("{s:s, s:s, s:f, s:f, s:I, s:f, s:s, s:s}", "period", format_period(&profile->coverage).text,
			 "notes", notes, "seconds", profile_seconds(profile), "askedSeconds", asked_seconds(profile),
			 "samples", (json_int_t)totals.samples, "noiseSamples",
			 count_independent_samples(profile, &totals), "truncated",
			 format_share((double)totals.truncated_samples, (double)totals.samples).text, "unnamed",
			 format_share((double)totals.unnamed_frames, (double)totals.frames).text);
}

/* The page is passed on to people who did not see the command. */
static json_t *describe_subject(const struct page *page)
{
	bool is_all_within = *page->within && filter_selects_all(page->filters);
	_cleanup_free_ char *subject = subject_of(page->filters), *host = NULL;
	struct utsname system = {};

	if (!coverage_is_recording(&page->profiles[0]->coverage))
		uname(&system);
	host = text_escaped(system.nodename);
	if (!subject || !host)
		return NULL;
	return json_sprintf("%s%s%s%s%s", is_all_within ? "" : subject, *page->within && !is_all_within ? " > " : "",
			    page->within, *host ? " on " : "", host);
}

static json_t *describe_measure(enum measure measure)
{
	const struct measure_info *info = measure_info(measure);

	return json_pack("{s:b, s:f, s:s, s:s, s:s}", "isTime", info->is_time, "scale", info->scale, "rateUnit",
			 info->rate_unit, "loadUnit", info->load_unit, "columnTitle", info->page_title);
}

static json_t *describe_page(const struct page *page)
{
	_cleanup_(json_decrefp) json_t *sides = json_array(), *labels = json_pack("[[s, s, s]]", "all", "p", "");
	const struct profile *last = page->profiles[page->n_sides - 1];
	struct widening_advice widening = {};

	if (page->n_columns > page->n_sides)
		widening = diff_widening_advice(page->diff);
	for (size_t side = 0; side < page->n_sides; side++)
		if (json_array_append_new(sides, describe_side(page->profiles[side], &page->filters[side])) < 0)
			return NULL;
	for (uint32_t id = 1; id < strtab_count(&page->walk.labels); id++) {
		struct call_label label = call_label_of(&page->walk.labels, id);
		char kind = (char)label.kind;
		json_t *row = json_pack("[s#, s#, s]", label.name, label.name_length, &kind, 1, label.image);

		if (json_array_append_new(labels, row) < 0)
			return NULL;
	}
	return json_pack("{s:o, s:s, s:s, s:o, s:I, s:O, s:O}", "subject", describe_subject(page), "widening",
			 widening.text, "event", profile_string(last, last->event), "measure",
			 describe_measure(last->measure), "step", (json_int_t)page->step, "sides", sides, "labels",
			 labels);
}

static int print_node(void *userdata, const struct call *call)
{
	const struct page *page = userdata;

	fprintf(page->out, "%s%u,%u", call->depth > 0 ? "," : "", call->label, call->depth);
	for (size_t column = 0; column < page->n_columns; column++)
		fprintf(page->out, ",%" PRIu64, call->selves[column] / page->step);
	return 0;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	return b == 0 ? a : common_divisor(b, a % b);
}

static int add_profile(struct page *page, const struct profile *profile, size_t column)
{
	VEC_FOREACH(stack, &profile->stacks)
		page->step = common_divisor(stack->weight, page->step);
	page->n_columns = MAX(page->n_columns, column + 1);
	return call_walk_add(&page->walk, profile, column);
}

static int add_profiles(struct page *page)
{
	for (size_t side = 0; side < page->n_sides; side++)
		if (add_profile(page, page->profiles[side], side) < 0)
			return -ENOMEM;
	for (size_t side = 0; page->diff && side < N_SIDES; side++)
		for (size_t i = 0; i < page->diff->edges[side].n_steps; i++) {
			page->n_columns = (size_t)2 * N_SIDES;
			if (add_profile(page, page->diff->edges[side].steps[i], N_SIDES + side) < 0)
				return -ENOMEM;
		}
	page->step = MAX(page->step, 1);
	return 0;
}

static int print_page(struct page *page, FILE *out)
{
	_cleanup_(json_decrefp) json_t *about = NULL;

	page->out = out;
	call_walk_init(&page->walk, (struct call_style){ .order = CALLS_BY_NAME,
							 .is_tagged = true,
							 .compared = page->diff ? page->profiles : NULL });
	if (add_profiles(page) < 0)
		return -ENOMEM;
	about = describe_page(page);
	if (!about)
		return -ENOMEM;
	fprintf(out, HEAD "<style>\n%.*s</style>\n%.*s", (int)sizeof(style), style, (int)sizeof(markup), markup);
	fputs("<script type=\"application/json\" id=\"about\">", out);
	if (json_dump_callback(about, print_inert, out, JSON_COMPACT) < 0)
		return -ENOMEM;
	fputs("</script>\n<script type=\"application/json\" id=\"nodes\">[", out);
	if (call_walk_run(&page->walk, 0, print_node, page) < 0)
		return -ENOMEM;
	fprintf(out, "]</script>\n<script>\n%.*s</script>\n</html>\n", (int)sizeof(script), script);
	return 0;
}

int format_html(const struct profile *profile, const struct filter *filter, const char *within, FILE *out)
{
	_cleanup_(page_done) struct page page = { { profile }, filter, within, .n_sides = 1 };

	return print_page(&page, out);
}

int format_diff_html(const void *what, FILE *out)
{
	const struct diff *diff = what;
	_cleanup_(page_done) struct page page = {
		{ &diff->profiles[BEFORE], &diff->profiles[AFTER] }, diff->filters, "", .n_sides = N_SIDES, .diff = diff
	};

	return print_page(&page, out);
}
