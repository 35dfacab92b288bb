#include "client/formats/headline.h"

#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "common/clock.h"

static const char *span_words(const struct coverage *coverage)
{
	if (coverage_is_recording(coverage))
		return "Recording of";
	return coverage->ends_now ? "Last" : "In";
}

struct headline headline_of(const struct profile *profile)
{
	double due = profile_samples_due(profile);
	struct totals totals = profile_totals(profile);
	const struct coverage *coverage = &profile->coverage;
	struct quantity load = format_load(profile->measure, profile_rate(profile, totals.weight));
	struct headline headline;
	char throttled[64] = "";

	snprintf(headline.span, sizeof(headline.span), "%s %s", span_words(coverage),
		 format_duration((double)coverage->duration_ns / NS_PER_S).text);
	if (coverage->has_no_duration)
		STRING_SET(headline.span, "The file");
	snprintf(headline.load, sizeof(headline.load), "%s %s, %s of %s", load.text,
		 measure_info(profile->measure)->load_unit, format_samples(totals.samples).text,
		 profile_string(profile, profile->event));
	if (profile->samples_throttled > 0)
		snprintf(throttled, sizeof(throttled), "skipped %s, ",
			 format_share((double)profile->samples_throttled, due).text);
	snprintf(headline.quality, sizeof(headline.quality), "Lost %.8s, %struncated %.8s, unnamed %.8s%s",
		 format_share((double)profile->samples_lost, due).text, throttled,
		 format_share((double)totals.truncated_samples, (double)totals.samples).text,
		 format_share((double)totals.unnamed_frames, (double)totals.frames).text,
		 profile->names_pending > 0 ? " (still reading names)" : "");
	return headline;
}

void print_headline(const struct profile *profile, const struct filter *filter, enum grouping grouping,
		    const char *wait_note, FILE *out)
{
	const struct profile_task *process = profile_only_process(profile);
	struct headline headline = headline_of(profile);

	if ((filter_has_period(filter) || profile->coverage.is_saved) && !coverage_is_recording(&profile->coverage))
		fprintf(out, "Period: %s\n", format_period(&profile->coverage).text);
	fprintf(out, "%s: %s\n%s\n", headline.span, headline.load, headline.quality);
	print_period_notes(&profile->coverage, filter, MERGED_PROCESSES | (grouping == BY_THREAD ? MERGED_THREADS : 0),
			   "", out);
	print_map_caveat(profile, "", out);
	if (process && process->parents != 0 && (grouping == BY_PROCESS || !filter_selects_all(filter)))
		fprintf(out, "Parents: %s\n", profile_string(profile, process->parents));
	if (profile_is_too_small(profile))
		fprintf(out, "These are too few samples to judge by.%s\n",
			profile->coverage.is_saved ? "" : " Ask about a longer period, or use 'profctl record'.");
	fprintf(out, "%s%s\n", wait_note, *wait_note ? "\n" : "");
}
