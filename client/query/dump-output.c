#include "client/query/dump-output.h"

#include "client/analysis/quality.h"
#include "client/analysis/wait-callers.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/query/pending.h"

/* From these shares on, a profile may mislead whoever does not know of them. */
#define TRUNCATED_SHARE_TOLD 0.05
#define UNNAMED_SHARE_TOLD 0.25
#define LOST_SHARE_TOLD 0.01

struct formatted_dump {
	const struct format *format;
	struct dump dump;
};

void dump_set_detail(struct profile_request *request, const struct format *format)
{
	request->is_brief = format->is_brief;
	request->detail = format->detail;
}

static int write_dump(const void *what, FILE *out)
{
	const struct formatted_dump *formatted = what;

	return formatted->format->write(&formatted->dump, out);
}

int dump_write(const struct output *output, struct profile *profile, const struct filter *filter, const char *within)
{
	struct formatted_dump formatted = { output->format, { profile, filter, within } };

	if (output->format->ranks_functions && profile_name_wait_callers(profile) < 0)
		return log_oom();
	return output_write(output, write_dump, &formatted);
}

static void warn_of_stacks(const struct profile *profile)
{
	_cleanup_(quality_done) struct quality quality = {};
	struct totals totals = profile_totals(profile);
	bool is_truncated = (double)totals.truncated_samples > TRUNCATED_SHARE_TOLD * (double)totals.samples;
	bool is_unnamed = (double)totals.unnamed_frames > UNNAMED_SHARE_TOLD * (double)totals.frames;
	const struct image_quality *most_cut, *least_named;

	if ((!is_truncated && !is_unnamed) || profile_quality(profile, &quality) < 0 || quality.images.n == 0)
		return;
	most_cut = quality.images.items;
	least_named = quality.images.items;
	VEC_FOREACH(image, &quality.images) {
		if (image->cut_samples > most_cut->cut_samples)
			most_cut = image;
		if (image->unnamed_frames > least_named->unnamed_frames)
			least_named = image;
	}
	if (is_truncated)
		log_warning("%s of stacks are truncated, most often in %s.",
			    format_share((double)totals.truncated_samples, (double)totals.samples).text,
			    image_quality_path(profile, most_cut));
	if (is_unnamed)
		log_warning("%s of frames have no name, most often in %s.",
			    format_share((double)totals.unnamed_frames, (double)totals.frames).text,
			    image_quality_path(profile, least_named));
	if (!profile_has_pending_work(profile))
		log_notice("'profctl explain --pid PID' tells what would help.");
}

void dump_tell_notes(const struct output *output, const struct profile *profile, const struct filter *filter)
{
	double due = profile_samples_due(profile), missed = (double)profile->samples_lost;

	/* An earlier visit stands in for one that is skipped, so no time is missing. */
	if (!measure_info(profile->measure)->has_waits)
		missed += (double)profile->samples_throttled;

	if (output->format->lacks_notes) {
		if (filter_has_period(filter))
			log_notice("Period: %s", format_period(&profile->coverage).text);
		print_profile_notes(profile, filter, 0, "", stderr);
	}
	if (profile_has_pending_work(profile))
		log_warning(
			"The profile lacks %s, which profd was still reading. Try again once 'profctl top' has names.",
			format_pending_work(profile).text);
	/* The text's header has the rest. */
	if (output->format->is_report && !output->path)
		return;
	if (!output->format->lacks_notes && missed > LOST_SHARE_TOLD * due)
		log_warning("%s of all samples in the period were lost or skipped.", format_share(missed, due).text);
	warn_of_stacks(profile);
}
