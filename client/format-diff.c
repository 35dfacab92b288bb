#include "client/format-diff.h"

#include <inttypes.h>
#include <math.h>

#include "client/format.h"
#include "client/period-text.h"
#include "client/quantity.h"
#include "client/table.h"
#include "common/clock.h"

#define NOISE_MARK "~"

static struct quantity format_change(const struct profile *profile, const double rates[N_SIDES])
{
	struct quantity out;

	snprintf(out.text, sizeof(out.text), "%c%.32s", change_of(rates) < 0 ? '-' : '+',
		 format_rate(profile, fabs(change_of(rates))).text);
	return out;
}

static struct quantity format_factor(const double rates[N_SIDES])
{
	struct quantity out;

	if (rates[BEFORE] > 0 && rates[AFTER] > 0)
		snprintf(out.text, sizeof(out.text), "x%.2f", rates[AFTER] / rates[BEFORE]);
	else
		snprintf(out.text, sizeof(out.text), "%s", rates[AFTER] > 0 ? "new" : rates[BEFORE] > 0 ? "gone" : "");
	return out;
}

uint64_t diff_shared_ns(const struct diff *diff)
{
	const struct coverage *a = &diff->profiles[BEFORE].coverage, *b = &diff->profiles[AFTER].coverage;

	return ns_minus(MIN(a->end_wall_ns, b->end_wall_ns), MAX(a->begin_wall_ns, b->begin_wall_ns));
}

void print_diff_periods(const struct diff *diff, FILE *out)
{
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		const struct profile *profile = &diff->profiles[side];

		fprintf(out, "%-8s%s\n", side == BEFORE ? "Before:" : "After:", format_period(&profile->coverage).text);
		print_profile_notes(profile, &diff->filters[side], diff->grouping == BY_THREAD ? MERGED_THREADS : 0,
				    "        ", out);
	}
	if (diff_shared_ns(diff) > 0)
		fprintf(out, "The periods share %s, which makes changes look smaller.\n",
			format_duration((double)diff_shared_ns(diff) / 1e9).text);
}

static void print_whole(const struct profile *profile, const struct change *whole, FILE *out)
{
	fprintf(out, "Change: %s %s (%s%s), from %s to %s, by %s of %s\n\n", format_change(profile, whole->self).text,
		profile->weighs_time ? "cores" : "a second", format_factor(whole->self).text,
		whole->is_noise ? ", within sampling noise" : "", format_rate(profile, whole->self[BEFORE]).text,
		format_rate(profile, whole->self[AFTER]).text, format_samples(whole->n_samples).text,
		profile_string(profile, profile->event));
}

int format_diff_text(const void *what, FILE *out)
{
	static const char *const titles[] = {
		[BY_FUNCTION] = "FUNCTION", [BY_PROCESS] = "PROCESS",     [BY_THREAD] = "THREAD", [BY_IMAGE] = "IMAGE",
		[BY_UNIT] = "UNIT",         [BY_CONTAINER] = "CONTAINER", [BY_USER] = "USER",     [BY_LINE] = "LINE",
	};
	const struct diff *diff = what;
	const struct profile *profile = &diff->profiles[AFTER];
	bool has_total = grouping_is_by_code(diff->grouping), has_process = has_total || diff->grouping == BY_THREAD,
	     has_noise = false;
	_cleanup_(comparison_done) struct comparison comparison = { { &diff->profiles[BEFORE], profile },
								    .grouping = diff->grouping };
	struct column columns[TABLE_COLUMNS_MAX + 1] = {
		{ "CHANGE", true }, { " ", true },      { "BEFORE", true },
		{ "AFTER", true },  { "FACTOR", true }, { "TOTAL", true },
	};
	_cleanup_(table_done) struct table table = { .columns = columns };

	columns[5 + has_total] = (struct column){ titles[diff->grouping], false };
	columns[6 + has_total] = (struct column){ has_process ? "PROCESS" : NULL, false };
	if (comparison_make(&comparison) < 0)
		return -ENOMEM;
	comparison.changes.n = MIN(comparison.changes.n, diff->max_rows);
	VEC_FOREACH(change, &comparison.changes) {
		/* A function that only calls others has no change of its own to doubt. */
		bool is_noise = change->is_noise && change->n_samples > 0;

		if (change_of(change->self) == 0 && change_of(change->total) == 0)
			break;
		has_noise |= is_noise;
		table_add(&table, "%s", format_change(profile, change->self).text);
		table_add(&table, "%s", is_noise ? NOISE_MARK : "");
		table_add(&table, "%s", format_rate(profile, change->self[BEFORE]).text);
		table_add(&table, "%s", format_rate(profile, change->self[AFTER]).text);
		table_add(&table, "%s", format_factor(change->self).text);
		if (has_total)
			table_add(&table, "%s", format_change(profile, change->total).text);
		table_add(&table, "%s", strtab_get(&comparison.texts, change->label));
		if (has_process)
			table_add(&table, "%s", strtab_get(&comparison.texts, change->process));
	}
	print_diff_periods(diff, out);
	print_whole(profile, &comparison.whole, out);
	if (table_print(&table, diff->width, out) < 0)
		return -ENOMEM;
	if (has_noise)
		fputs("\n" NOISE_MARK " marks a change that is within sampling noise.\n", out);
	return 0;
}

struct folded_pair {
	struct strtab lines;
	struct u64_vec counts; /* for each line, one for each side */
	enum side side;
};

static void folded_pair_done(struct folded_pair *pair)
{
	strtab_done(&pair->lines);
	u64_vec_done(&pair->counts);
}

static int note_line(void *userdata, const char *line, uint64_t count)
{
	struct folded_pair *pair = userdata;
	uint32_t id;

	if (strtab_add(&pair->lines, line, &id) < 0 || u64_vec_extend_to(&pair->counts, N_SIDES * (id + (size_t)1)) < 0)
		return -ENOMEM;
	pair->counts.items[N_SIDES * (size_t)id + pair->side] = count;
	return 0;
}

int format_diff_folded(const void *what, FILE *out)
{
	const struct profile *before = &((const struct diff *)what)->profiles[BEFORE], *after = before + 1;
	uint64_t period = after->stacks.n > 0 ? after->period : before->period;
	_cleanup_(folded_pair_done) struct folded_pair pair = {};
	int r = fold_stacks(before,
			    (uint64_t)MAX(round((double)period * profile_seconds(before) / profile_seconds(after)), 1),
			    note_line, &pair);

	pair.side = AFTER;
	r = r ?: fold_stacks(after, period, note_line, &pair);
	for (size_t id = 1; r == 0 && id < strtab_count(&pair.lines); id++)
		fprintf(out, "%s %" PRIu64 " %" PRIu64 "\n", strtab_get(&pair.lines, (uint32_t)id),
			pair.counts.items[N_SIDES * id + BEFORE], pair.counts.items[N_SIDES * id + AFTER]);
	return r;
}
