#include "client/formats/diff.h"

#include <inttypes.h>
#include <math.h>

#include "client/formats/format.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/terminal/table.h"
#include "common/clock.h"
#include "common/text.h"

#define NOISE_MARK "~"
#define UNDECIDED_MARK "?"

int diff_compare(const struct diff *diff, struct comparison *out)
{
	out->profiles[BEFORE] = &diff->profiles[BEFORE];
	out->profiles[AFTER] = &diff->profiles[AFTER];
	out->grouping = diff->grouping;
	out->edges = diff->edges;
	return comparison_make(out);
}

static struct quantity format_signed_rate(const struct profile *profile, double rate)
{
	struct quantity out;

	snprintf(out.text, sizeof(out.text), "%c%.32s", rate < 0 ? '-' : '+',
		 format_rate(profile->measure, fabs(rate)).text);
	return out;
}

/* One that is undecided is the range that it lies in. */
static struct quantity format_change(const struct profile *profile, const struct figure *measure)
{
	struct quantity out;

	if (measure->verdict != VERDICT_UNDECIDED)
		return format_signed_rate(profile, change_of(measure->rates));
	snprintf(out.text, sizeof(out.text), "%.16s..%.16s", format_signed_rate(profile, measure->least_change).text,
		 format_signed_rate(profile, measure->most_change).text);
	return out;
}

static struct quantity format_factor(const double rates[N_SIDES])
{
	struct quantity out = {};

	if (rates[BEFORE] > 0 && rates[AFTER] > 0)
		snprintf(out.text, sizeof(out.text), "x%.2f", rates[AFTER] / rates[BEFORE]);
	else if (rates[AFTER] > 0)
		STRING_SET(out.text, "new");
	else if (rates[BEFORE] > 0)
		STRING_SET(out.text, "gone");
	return out;
}

uint64_t diff_shared_ns(const struct diff *diff)
{
	const struct coverage *a = &diff->profiles[BEFORE].coverage, *b = &diff->profiles[AFTER].coverage;

	if (diff->files[AFTER])
		return 0;
	return ns_minus(MIN(a->end_wall_ns, b->end_wall_ns), MAX(a->begin_wall_ns, b->begin_wall_ns));
}

struct widening_advice diff_widening_advice(const struct diff *diff)
{
	const struct coverage *before = &diff->profiles[BEFORE].coverage, *after = &diff->profiles[AFTER].coverage;

	struct widening_advice out;

	snprintf(out.text, sizeof(out.text), "Choose longer periods, or whole steps: %s",
		 format_side_options(before, after).text);
	return out;
}

void print_diff_periods(const struct diff *diff, FILE *out)
{
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		const struct profile *profile = &diff->profiles[side];
		_cleanup_free_ char *file = diff->files[side] ? text_escaped(diff->files[side]) : NULL;
		const char *host = profile->coverage.host;

		fprintf(out, "%-8s", side == BEFORE ? "Before:" : "After:");
		if (file)
			fprintf(out, "%s%s%s%s", file, *host ? " from " : "", host,
				profile->coverage.has_no_duration ? "" : ", ");
		fprintf(out, "%s\n", profile->coverage.has_no_duration ? "" : format_period(&profile->coverage).text);
		if (diff->edges[side].n_steps > 0)
			fprintf(out, "        Whole steps add %s to the %s that were asked for.\n",
				format_duration(profile_seconds(profile) - asked_seconds(profile)).text,
				format_duration(asked_seconds(profile)).text);
		print_profile_notes(profile, &diff->filters[side], diff->grouping == BY_THREAD ? MERGED_THREADS : 0,
				    "        ", out);
	}
	if (diff_shared_ns(diff) > 0)
		fprintf(out, "The periods share %s, which makes changes look smaller.\n",
			format_duration((double)diff_shared_ns(diff) / 1e9).text);
}

static void print_whole(const struct profile *profile, const struct figure *whole, FILE *out)
{
	fprintf(out, "Change: %s %s ", format_change(profile, whole).text, measure_info(profile->measure)->rate_unit);
	if (whole->verdict == VERDICT_UNDECIDED)
		fputs("(undecided: the steps are too coarse for these periods)", out);
	else
		fprintf(out, "(%s%s), from %s to %s", format_factor(whole->rates).text,
			whole->verdict == VERDICT_NOISE ? ", within sampling noise" : "",
			format_rate(profile->measure, whole->rates[BEFORE]).text,
			format_rate(profile->measure, whole->rates[AFTER]).text);
	fprintf(out, ", by %s of %s\n", format_samples(whole->n_samples).text, profile_string(profile, profile->event));
}

/* The marks that the table has, which need explaining. */
struct marks {
	bool has_noise, has_undecided;
};

static void add_figures(struct table *table, const struct profile *profile, const struct change *change,
			struct marks *marks)
{
	const struct figure *self = &change->self;
	enum verdict verdict = change_verdict(change);
	struct quantity factor = format_factor(self->rates);
	const char *mark = "";

	if (verdict == VERDICT_NOISE)
		mark = NOISE_MARK;
	if (verdict == VERDICT_UNDECIDED)
		mark = UNDECIDED_MARK;
	/* A caller's few samples of its own do not become a change because its callees have one. */
	if (self->verdict == VERDICT_NOISE && verdict != VERDICT_NOISE && self->n_samples > 0)
		STRING_SET(factor.text, NOISE_MARK);
	if (self->verdict == VERDICT_UNDECIDED)
		STRING_SET(factor.text, UNDECIDED_MARK);
	marks->has_noise |= verdict == VERDICT_NOISE || streq(factor.text, NOISE_MARK);
	marks->has_undecided |= self->verdict == VERDICT_UNDECIDED || change->total.verdict == VERDICT_UNDECIDED;

	table_add(table, "%s", format_change(profile, self).text);
	table_add(table, "%s", mark);
	table_add(table, "%s", format_rate(profile->measure, self->rates[BEFORE]).text);
	table_add(table, "%s", format_rate(profile->measure, self->rates[AFTER]).text);
	table_add(table, "%s", factor.text);
}

static void print_marks(const struct diff *diff, struct marks marks, FILE *out)
{
	if (marks.has_noise || marks.has_undecided)
		fputc('\n', out);
	if (marks.has_noise)
		fputs(NOISE_MARK " marks a change that is within sampling noise.\n", out);
	if (marks.has_undecided)
		fprintf(out,
			UNDECIDED_MARK " and a range mark a change that widening the periods to whole steps could have "
				       "made or hidden.\n  %s\n",
			diff_widening_advice(diff).text);
}

int format_diff_text(const void *what, FILE *out)
{
	static const char *const titles[] = {
		[BY_FUNCTION] = "FUNCTION", [BY_PROCESS] = "PROCESS", [BY_THREAD] = "THREAD",
		[BY_IMAGE] = "IMAGE",       [BY_UNIT] = "UNIT",       [BY_CONTAINER] = "CONTAINER",
		[BY_USER] = "USER",         [BY_LINE] = "LINE",       [BY_REASON] = "REASON",
		[BY_CPU] = "CPU",           [BY_CGROUP] = "CGROUP",   [BY_PARENT] = "PARENTS",
	};
	const struct diff *diff = what;
	const struct profile *profile = &diff->profiles[AFTER];
	bool has_total = grouping_is_by_code(diff->grouping), has_process = has_total || diff->grouping == BY_THREAD;
	_cleanup_(comparison_done) struct comparison comparison = {};
	struct marks marks = {};
	struct column columns[TABLE_COLUMNS_MAX + 1] = {
		{ "CHANGE", true }, { " ", true },      { "BEFORE", true },
		{ "AFTER", true },  { "FACTOR", true }, { "TOTAL", true },
	};
	_cleanup_(table_done) struct table table = { .columns = columns };

	columns[5 + has_total] = (struct column){ titles[diff->grouping], false };
	columns[6 + has_total] = (struct column){ has_process ? "PROCESS" : NULL, false };
	if (diff_compare(diff, &comparison) < 0)
		return -ENOMEM;
	comparison.changes.n = MIN(comparison.changes.n, diff->max_rows);
	VEC_FOREACH(change, &comparison.changes) {
		/* Equal figures are worth a row only if widening may have made them so. */
		if (change_of(change->self.rates) == 0 && change_of(change->total.rates) == 0 &&
		    change_verdict(change) == VERDICT_NOISE)
			continue;
		add_figures(&table, profile, change, &marks);
		if (has_total)
			table_add(&table, "%s", format_change(profile, &change->total).text);
		table_add(&table, "%s", strtab_get(&comparison.texts, change->label));
		if (has_process)
			table_add(&table, "%s", strtab_get(&comparison.texts, change->process));
	}
	print_diff_periods(diff, out);
	print_whole(profile, &comparison.whole, out);
	fprintf(out, "%s%s\n", diff->wait_note, *diff->wait_note ? "\n" : "");
	if (table_print(&table, diff->width, out) < 0)
		return -ENOMEM;
	marks.has_undecided |= comparison.whole.verdict == VERDICT_UNDECIDED;
	print_marks(diff, marks, out);
	return 0;
}
