/* One file: the page from client/page/, with a call tree as its data. page/tree.js describes that. */

#include <inttypes.h>
#include <sys/utsname.h>

#include "client/call-tree.h"
#include "client/format-diff.h"
#include "client/format.h"
#include "client/period-text.h"
#include "client/quantity.h"
#include "client/subject.h"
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

/* Each node has a weight for each side. A comparison of widened periods adds one for each side's edges. */
#define COLUMNS_MAX (2 * N_SIDES)

struct page {
	const struct profile *profiles[N_SIDES];
	const struct filter *filters;
	const char *within;
	size_t n_sides;
	struct call_tree tree;
	const struct diff *diff; /* or NULL */
	size_t n_columns;
	/* By node: its own weight once that column had been added to the tree. The tree has the last column's. */
	struct u64_vec selves_so_far[COLUMNS_MAX - 1];
	uint64_t step; /* divides every weight, which keeps the numbers short */
};

static void page_done(struct page *page)
{
	call_tree_done(&page->tree);
	ARRAY_FOREACH(selves, page->selves_so_far)
		u64_vec_done(selves);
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

static json_t *describe_side(const struct profile *profile, const struct filter *filter)
{
	_cleanup_free_ char *notes = profile_notes(profile, filter, 0);
	struct totals totals = profile_totals(profile);

	return json_pack("{s:s, s:s, s:f, s:f, s:I, s:s, s:s}", "period", format_period(&profile->coverage).text,
			 "notes", notes, "seconds", profile_seconds(profile), "askedSeconds", asked_seconds(profile),
			 "samples", (json_int_t)totals.samples, "truncated",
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

static json_t *describe_page(const struct page *page)
{
	_cleanup_(json_decrefp) json_t *sides = json_array(), *labels = json_pack("[[s, s, s]]", "all", "p", "");
	const struct profile *last = page->profiles[page->n_sides - 1];
	struct widening_advice widening = {};
	int r = 0;

	if (page->n_columns > page->n_sides)
		widening = diff_widening_advice(page->diff);
	for (size_t side = 0; side < page->n_sides; side++)
		r = r ?: json_array_append_new(sides, describe_side(page->profiles[side], &page->filters[side]));
	for (uint32_t id = 1; id < strtab_count(&page->tree.labels) && r == 0; id++) {
		struct call_label label = call_label_of(&page->tree, id);

		r = json_array_append_new(labels, json_pack("[s#, s#, s]", label.name, label.name_length,
							    &(char){ (char)label.kind }, 1, label.image));
	}
	return r < 0 ? NULL
		     : json_pack("{s:o, s:s, s:s, s:b, s:I, s:O, s:O}", "subject", describe_subject(page), "widening",
				 widening.text, "event", profile_string(last, last->event), "weighsTime",
				 last->weighs_time, "step", (json_int_t)page->step, "sides", sides, "labels", labels);
}

static void print_nodes(const struct page *page, const struct call_node *node, uint32_t depth, FILE *out)
{
	size_t id = (size_t)(node - page->tree.nodes.items);
	uint64_t earlier = 0;

	fprintf(out, "%s%u,%u", id > 0 ? "," : "", node->label, depth);
	for (size_t column = 0; column < page->n_columns; column++) {
		uint64_t so_far = node->self;

		if (column + 1 < page->n_columns)
			so_far = id < page->selves_so_far[column].n ? page->selves_so_far[column].items[id] : 0;
		fprintf(out, ",%" PRIu64, (so_far - earlier) / page->step);
		earlier = so_far;
	}
	for (size_t i = 0; i < node->n_children; i++)
		print_nodes(page, call_tree_child(&page->tree, node, i), depth + 1, out);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	return b == 0 ? a : common_divisor(b, a % b);
}

static int add_profile(struct page *page, const struct profile *profile)
{
	VEC_FOREACH(stack, &profile->stacks)
		page->step = common_divisor(stack->weight, page->step);
	return call_tree_add(&page->tree, profile);
}

static int add_column(struct page *page, size_t column)
{
	const struct edges *edges;

	if (column < page->n_sides)
		return add_profile(page, page->profiles[column]);
	edges = &page->diff->edges[column - N_SIDES];
	for (size_t i = 0; i < edges->n_steps; i++)
		if (add_profile(page, edges->steps[i]) < 0)
			return -ENOMEM;
	return 0;
}

static int build_tree(struct page *page)
{
	for (size_t column = 0; column < page->n_columns; column++) {
		if (column > 0)
			VEC_FOREACH(node, &page->tree.nodes)
				if (u64_vec_push(&page->selves_so_far[column - 1], node->self) < 0)
					return -ENOMEM;
		if (add_column(page, column) < 0)
			return -ENOMEM;
	}
	page->step = MAX(page->step, 1);
	return call_tree_finish(&page->tree);
}

static int print_page(struct page *page, FILE *out)
{
	_cleanup_(json_decrefp) json_t *about = NULL;

	page->tree = (struct call_tree){ .order = CALLS_BY_NAME,
					 .is_tagged = true,
					 .compared = page->n_sides > 1 ? page->profiles : NULL };
	if (build_tree(page) < 0 || !(about = describe_page(page)))
		return -ENOMEM;
	fprintf(out, HEAD "<style>\n%.*s</style>\n%.*s", (int)sizeof(style), style, (int)sizeof(markup), markup);
	fputs("<script type=\"application/json\" id=\"about\">", out);
	if (json_dump_callback(about, print_inert, out, JSON_COMPACT) < 0)
		return -ENOMEM;
	fputs("</script>\n<script type=\"application/json\" id=\"nodes\">[", out);
	print_nodes(page, page->tree.nodes.items, 0, out);
	fprintf(out, "]</script>\n<script>\n%.*s</script>\n</html>\n", (int)sizeof(script), script);
	return 0;
}

int format_html(const struct profile *profile, const struct filter *filter, const char *within, FILE *out)
{
	_cleanup_(page_done) struct page page = { { profile }, filter, within, .n_sides = 1, .n_columns = 1 };

	return print_page(&page, out);
}

int format_diff_html(const void *what, FILE *out)
{
	const struct diff *diff = what;
	_cleanup_(page_done) struct page page = { { &diff->profiles[BEFORE], &diff->profiles[AFTER] },
						  diff->filters,
						  "",
						  .n_sides = N_SIDES,
						  .diff = diff,
						  .n_columns = N_SIDES };

	if (diff->edges[BEFORE].n_steps + diff->edges[AFTER].n_steps > 0)
		page.n_columns = COLUMNS_MAX;
	return print_page(&page, out);
}
