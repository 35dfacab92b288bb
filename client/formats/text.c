#include <inttypes.h>

#include "client/analysis/call-tree.h"
#include "client/formats/format.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/formats/ranking-table.h"
#include "client/formats/subject.h"

#define PROCESS_ROWS 10
#define FUNCTION_ROWS 30

/* The tree leaves out calls below one part in this many. That also bounds how often a path can branch. */
#define TREE_RESOLUTION 200

static void print_header(const struct profile *profile, const struct filter *filter, FILE *out)
{
	double due = profile_samples_due(profile);
	struct totals totals = profile_totals(profile);
	const struct measure_info *measure = measure_info(profile->measure);
	const struct profile_task *process = profile_only_process(profile);
	_cleanup_free_ char *subject = subject_of(filter);
	char amount_label[32];

	fprintf(out, "Period:     %s\n", format_period(&profile->coverage).text);
	print_period_notes(&profile->coverage, filter, MERGED_PROCESSES, "            ", out);
	print_map_caveat(profile, "            ", out);
	fprintf(out, "Host:       %s\n", *profile->coverage.host ? profile->coverage.host : "not known");
	fprintf(out, "Filter:     %s\n", subject ?: "");
	if (process && process->parents != 0)
		fprintf(out, "Parents:    %s\n", profile_string(profile, process->parents));
	fprintf(out, "Samples:    %" PRIu64 " of %s%s\n", totals.samples, profile_string(profile, profile->event),
		profile_is_too_small(profile) ? ", which are too few to judge by" : "");
	snprintf(amount_label, sizeof(amount_label), "%s:", measure->amount_title);
	fprintf(out, "%-11s %s", amount_label, format_amount(profile->measure, totals.weight).text);
	if (!measure->is_total)
		fprintf(out, " (%s %s)", format_rate_of(profile, totals.weight).text, measure->mean_unit);
	fputc('\n', out);
	fprintf(out, "Lost:       %s of all samples in the period\n",
		format_share((double)profile->samples_lost, due).text);
	if (profile->samples_throttled > 0)
		fprintf(out, "Skipped:    %s of all samples in the period\n",
			format_share((double)profile->samples_throttled, due).text);
	fprintf(out, "Truncated:  %s of stacks\n",
		format_share((double)totals.truncated_samples, (double)totals.samples).text);
	if (totals.inferred_samples > 0)
		fprintf(out, "Inferred:   %s of stacks\n",
			format_share((double)totals.inferred_samples, (double)totals.samples).text);
	fprintf(out, "Unnamed:    %s of frames%s\n",
		format_share((double)totals.unnamed_frames, (double)totals.frames).text,
		profile->names_pending > 0 ? " (some names are still being read)" : "");
}

struct tree_printer {
	const struct call_tree *tree;
	uint64_t whole;
	char indent[TREE_RESOLUTION * sizeof("│  ")];
	FILE *out;
};

static void print_node(const struct tree_printer *printer, const struct call_node *node, const char *branch)
{
	fprintf(printer->out, "%6s  %6s  %s%s%s\n", format_share((double)node->total, (double)printer->whole).text,
		node->self > 0 ? format_share((double)node->self, (double)printer->whole).text : "", printer->indent,
		branch, strtab_get(&printer->tree->labels, node->label));
}

/* An only callee stays in its caller's column, so that deep stacks do not run off the page. */
static void print_callees(struct tree_printer *printer, const struct call_node *node)
{
	size_t n_shown = node->n_children;
	char *indent_end = printer->indent + strlen(printer->indent);

	for (size_t i = 0; i < n_shown; i++) {
		const struct call_node *child = call_tree_child(printer->tree, node, i);
		bool is_last = i + 1 == n_shown;

		/* An only callee goes on below its caller, with no branch. */
		if (n_shown == 1) {
			print_node(printer, child, "");
		} else {
			print_node(printer, child, is_last ? "└─ " : "├─ ");
			stpcpy(indent_end, is_last ? "   " : "│  ");
		}
		print_callees(printer, child);
		*indent_end = '\0';
	}
}

static int print_tree(const struct profile *profile, FILE *out)
{
	_cleanup_(call_tree_done) struct call_tree tree = {};
	struct tree_printer printer = { .tree = &tree, .whole = profile_totals(profile).weight, .out = out };
	int r = call_tree_build(&tree, profile, (struct call_style){ .order = CALLS_BY_WEIGHT },
				howmany(MAX(printer.whole, 1), TREE_RESOLUTION));

	if (r < 0)
		return r;
	fprintf(out, "\nCall tree (callers first; calls under %.1f%% are left out)\n TOTAL    SELF  FUNCTION\n",
		100.0 / TREE_RESOLUTION);
	for (size_t i = 0; i < tree.nodes.items[0].n_children; i++) {
		const struct call_node *process = call_tree_child(&tree, &tree.nodes.items[0], i);

		fputs(i > 0 ? "\n" : "", out);
		print_node(&printer, process, "process ");
		print_callees(&printer, process);
	}
	return 0;
}

int format_text(const struct profile *profile, const struct filter *filter, FILE *out)
{
	bool has_waits = measure_info(profile->measure)->has_waits;

	print_header(profile, filter, out);
	if (has_waits) {
		fputs("\nReasons\n", out);
		if (print_ranking(profile, (struct ranking_choice){ BY_REASON, .max_rows = SIZE_MAX }, 0, out) < 0)
			return -ENOMEM;
	}
	fputs(has_waits ? "\nProcesses\n" : "\nBusiest processes\n", out);
	if (print_ranking(profile, (struct ranking_choice){ BY_PROCESS, .max_rows = PROCESS_ROWS }, 0, out) < 0)
		return -ENOMEM;
	fputs(has_waits ? "\nFunctions\n" : "\nHottest functions\n", out);
	if (print_ranking(profile, (struct ranking_choice){ BY_FUNCTION, .max_rows = FUNCTION_ROWS }, 0, out) < 0)
		return -ENOMEM;
	return print_tree(profile, out);
}
