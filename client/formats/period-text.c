#include "client/formats/period-text.h"

#include <inttypes.h>

#include "client/analysis/summary.h"
#include "client/formats/quantity.h"
#include "common/clock.h"
#include "daemon/runtime/runtime-advice.h"

#define GAPS_SHOWN_MAX 5

struct time_text format_wall_time(uint64_t wall_ns, const char *format)
{
	time_t seconds = (time_t)(wall_ns / NS_PER_S);
	struct time_text out = {};
	struct tm local;

	tzset();
	strftime(out.text, sizeof(out.text), format, localtime_r(&seconds, &local));
	return out;
}

struct time_text format_moment(uint64_t wall_ns)
{
	return format_wall_time(wall_ns, "%F %T %Z");
}

static struct time_text format_range(uint64_t begin_wall_ns, uint64_t end_wall_ns, uint64_t duration_ns,
				     const char *remark)
{
	bool changes_zone =
		!streq(format_wall_time(begin_wall_ns, "%z").text, format_wall_time(end_wall_ns, "%z").text);
	struct time_text out;

	snprintf(out.text, sizeof(out.text), "%.36s to %.36s (%s%.36s)",
		 format_wall_time(begin_wall_ns, changes_zone ? "%F %T %Z" : "%F %T").text,
		 format_moment(end_wall_ns).text, format_duration((double)duration_ns / NS_PER_S).text, remark);
	return out;
}

struct time_text format_wall_range(uint64_t begin_wall_ns, uint64_t end_wall_ns)
{
	return format_range(begin_wall_ns, end_wall_ns, ns_minus(end_wall_ns, begin_wall_ns), "");
}

struct time_text format_period(const struct coverage *coverage)
{
	char remark[64] = "";
	struct time_text out;

	if (coverage->has_no_duration)
		return (struct time_text){ "not known" };
	if (coverage_is_recording(coverage)) {
		snprintf(out.text, sizeof(out.text), "the recording (%s)",
			 format_duration(coverage_recorded_seconds(coverage)).text);
		return out;
	}
	if (coverage->resolution_ns > NS_PER_S)
		snprintf(remark, sizeof(remark), ", in steps of %s",
			 format_round_duration(coverage->resolution_ns / NS_PER_S).text);
	return format_range(coverage->begin_wall_ns, coverage->end_wall_ns, coverage->duration_ns, remark);
}

static struct time_text format_unambiguous(uint64_t wall_ns)
{
	struct time_text plain = format_wall_time(wall_ns, "%FT%T");
	struct complaint why;

	if (parse_moment(plain.text, wall_ns, &(struct moment){}, &why) == 0)
		return plain;
	return format_wall_time(wall_ns, "%FT%T%z");
}

struct time_text format_period_options(uint64_t begin_wall_ns, uint64_t end_wall_ns)
{
	struct time_text out;

	snprintf(out.text, sizeof(out.text), "--since %.40s --until %.40s", format_unambiguous(begin_wall_ns).text,
		 format_unambiguous(end_wall_ns + NS_PER_S - 1).text);
	return out;
}

struct time_text format_range_option(uint64_t begin_wall_ns, uint64_t end_wall_ns)
{
	struct time_text out;

	snprintf(out.text, sizeof(out.text), "%.40s..%.40s", format_unambiguous(begin_wall_ns).text,
		 format_unambiguous(end_wall_ns).text);
	return out;
}

static void print_gap(const struct gap *gap, const char *prefix, FILE *out)
{
	static const char *const causes[] = {
		[GAP_NOT_RUNNING] = "profd was not running",
		[GAP_CUT_SHORT] = "profd was not running, or did not get to store its samples,",
		[GAP_SUSPENDED] = "the machine was suspended",
		[GAP_NOT_STORED] = "history could not be written",
		[GAP_DAMAGED] = "the stored history is damaged",
		[GAP_OTHER_EVENTS] = "this event was not sampled",
	};

	if (gap->cause == GAP_CLOCK_SET)
		fprintf(out, "%sThe clock was set from %s to %s.\n", prefix, format_moment(gap->begin_wall_ns).text,
			format_moment(gap->end_wall_ns).text);
	else if (gap->end_wall_ns < gap->begin_wall_ns)
		fprintf(out, "%sGap: %s from %s, and the clock was then set back to %s.\n", prefix, causes[gap->cause],
			format_moment(gap->begin_wall_ns).text, format_moment(gap->end_wall_ns).text);
	else
		fprintf(out, "%sGap: %s from %s.\n", prefix, causes[gap->cause],
			format_wall_range(gap->begin_wall_ns, gap->end_wall_ns).text);
}

static void print_gaps(const struct coverage *coverage, const struct filter *filter, const char *prefix, FILE *out)
{
	/* Whoever gave no beginning does not miss what was before it. */
	size_t first = filter->since.kind == MOMENT_UNSET && coverage->n_gaps > 0 && coverage->duration_ns > 0 &&
		       coverage->gaps[0].end_wall_ns == coverage->begin_wall_ns;
	size_t end = MIN(coverage->n_gaps, GAPS_LISTED_MAX);
	struct coverage shown = *coverage;

	for (; end > first + GAPS_SHOWN_MAX; end--)
		gaps_drop_shortest(shown.gaps + first, end - first);
	for (size_t i = first; i < end; i++)
		print_gap(&shown.gaps[i], prefix, out);
	if (end < coverage->n_gaps)
		fprintf(out, "%sShorter gaps: %" PRIu64 ".\n", prefix, coverage->n_gaps - end);
	if (coverage->missing_ns > 0)
		fprintf(out, "%sRates are over the %s that were recorded.\n", prefix,
			format_duration(coverage_recorded_seconds(coverage)).text);
}

void print_period_notes(const struct coverage *coverage, const struct filter *filter, unsigned shown,
			const char *prefix, FILE *out)
{
	unsigned selected = MERGED_CPUS, merged;

	if (filter->tids.n > 0 || *filter->comm)
		selected |= MERGED_THREADS;
	if (filter->pids.n + filter->tids.n > 0)
		selected |= MERGED_PROCESSES;
	merged = coverage->merged & (shown | selected);

	if (*coverage->selection)
		fprintf(out, "%sThe file was exported with %s.\n", prefix, coverage->selection);
	if (coverage->is_restricted && coverage->is_saved)
		fprintf(out, "%sThe file has only one user's processes, without the kernel's functions.\n", prefix);
	else if (coverage->is_restricted)
		fprintf(out, "%sOnly your own processes are shown, without the kernel's functions.\n", prefix);
	if (*coverage->problem)
		fprintf(out, "%sThe history on disk is left out: %s.\n", prefix, coverage->problem);
	else if (coverage->oldest_wall_ns != 0 && filter_has_period(filter))
		fprintf(out, "%s%s begins at %s.\n", prefix, coverage->is_saved ? "The file" : "History",
			format_moment(coverage->oldest_wall_ns).text);
	if (coverage->is_repeated)
		fprintf(out,
			"%sThe clock was set back, so that time came twice. For the first, count back, as in '2h "
			"ago'.\n",
			prefix);
	print_gaps(coverage, filter, prefix, out);
	if (merged & MERGED_THREADS)
		fprintf(out, "%sBeyond a day, a process's threads are merged%s.\n", prefix,
			selected & MERGED_THREADS ? ", and no thread's id or name selects them" : "");
	if (merged & MERGED_PROCESSES)
		fprintf(out, "%sBeyond a day, a program's short-lived processes are merged%s.\n", prefix,
			selected & MERGED_PROCESSES ? ", and no id of theirs selects them" : "");
	if (merged & MERGED_CPUS)
		fprintf(out, "%sBeyond a day, CPUs are merged, so --cpu selects nothing there.\n", prefix);
}

void print_map_caveat(const struct profile *profile, const char *prefix, FILE *out)
{
	const char *caveat = runtimes_map_caveat(profile->runtimes);

	for (size_t i = 0; caveat && i < profile->functions.n; i++) {
		const struct profile_function *function = &profile->functions.items[i];

		if (function->named && streq(function_image_path(profile, function), JIT_IMAGE_PATH)) {
			fprintf(out, "%s%s\n", prefix, caveat);
			return;
		}
	}
}

void print_profile_notes(const struct profile *profile, const struct filter *filter, unsigned shown, const char *prefix,
			 FILE *out)
{
	print_period_notes(&profile->coverage, filter, shown, prefix, out);
	if (profile->samples_lost + profile->samples_throttled > 0)
		fprintf(out, "%sIn this period %s %s lost and about %" PRIu64 " skipped, beside %" PRIu64 " taken.\n",
			prefix, format_samples(profile->samples_lost).text, profile->samples_lost == 1 ? "was" : "were",
			profile->samples_throttled, profile->samples_taken);
	print_map_caveat(profile, prefix, out);
	if (profile->names_pending > 0)
		fprintf(out, "%sSome names are still being read.\n", prefix);
}

char *profile_notes(const struct profile *profile, const struct filter *filter, unsigned shown)
{
	_cleanup_free_ char *notes = NULL;
	size_t size;
	FILE *out = open_memstream(&notes, &size);

	if (!out)
		return NULL;
	print_profile_notes(profile, filter, shown, "", out);
	return fclose(out) == 0 ? TAKE_PTR(notes) : NULL;
}

struct side_options format_side_options(const struct coverage *before, const struct coverage *after)
{
	const char *format = "%FT%T%z";
	struct side_options out;

	snprintf(out.text, sizeof(out.text), "--before %.32s..%.32s --after %.32s..%.32s",
		 format_wall_time(before->begin_wall_ns, format).text,
		 format_wall_time(before->end_wall_ns, format).text,
		 format_wall_time(after->begin_wall_ns, format).text,
		 format_wall_time(after->end_wall_ns, format).text);
	return out;
}
