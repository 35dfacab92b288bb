#include "client/query/dump-output.h"

#include "client/analysis/quality.h"
#include "client/analysis/wait-callers.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/query/pending.h"
#include "common/clock.h"

/* From these shares on, a profile may mislead whoever does not know of them. */
#define TRUNCATED_SHARE_TOLD 0.05
#define UNNAMED_SHARE_TOLD 0.25
#define LOST_SHARE_TOLD 0.01

/* What an explorable format asks for, in turn, until an answer is not too large. */
static const struct {
	enum detail detail;
	unsigned n_buckets_max;
	bool is_brief;
} attempts[] = {
	{ DETAIL_ADDRESSES, 160, false },
	{ DETAIL_THREADS, 20, false },
	{ DETAIL_NAMES, 0, true },
};

struct formatted_dump {
	const struct format *format;
	struct dump dump;
};

void dump_set_detail(struct profile_request *request, const struct format *format)
{
	request->is_brief = format->is_brief;
	request->detail = format->detail;
}

void dump_answers_done(struct dump_answers *answers)
{
	profile_done(&answers->profile);
	profile_done(&answers->other);
}

static int ask(struct dump_source source, const struct profile_request *request, struct profile *profile,
	       struct complaint *why)
{
	if (source.is_hurried)
		return request_profile(source.client, request, profile, why);
	return request_finished_profile(source.client, request, source.is_quiet, profile, why);
}

/* Refusals for size share their status with that of a busy daemon, so only their advice tells them apart. */
static bool is_too_large(int error, const struct complaint *why)
{
	return error == -EINVAL && strstr(why->text, NARROW_ADVICE);
}

/* Returns 1 if it has settled for less. */
static int ask_for_most(struct dump_source source, struct profile_request request, struct profile *profile,
			struct complaint *why)
{
	int r = 0;

	ARRAY_FOREACH(attempt, attempts) {
		request.detail = attempt->detail;
		request.n_buckets_max = attempt->n_buckets_max;
		request.is_brief = attempt->is_brief;
		r = ask(source, &request, profile, why);
		if (r >= 0)
			return attempt != attempts;
		if (!is_too_large(r, why))
			break;
	}
	return r;
}

/* Many sources have no waits, so the first answer stands whatever becomes of this one. */
static void ask_for_other(struct dump_source source, struct profile_request request, struct dump_answers *answers)
{
	const struct coverage *coverage = &answers->profile.coverage;
	bool has_waits = measure_info(answers->profile.measure)->has_waits;
	bool clock_was_set = coverage->end_wall_ns - coverage->begin_wall_ns != coverage->duration_ns;
	struct complaint why;
	int r;

	STRING_SET(request.filter.event, has_waits ? "" : WAIT_EVENT_NAME);
	if (has_waits)
		request.filter.waits = 0;
	/* A period that counts back from now has moved on since. */
	if (request.session == 0 && !coverage_is_recording(coverage) && !clock_was_set) {
		request.filter.since = (struct moment){ MOMENT_WALL, roundup(coverage->begin_wall_ns, NS_PER_MS) };
		request.filter.until = (struct moment){ MOMENT_WALL, coverage->end_wall_ns };
	}
	/* The wait for names has been given up once already. */
	if (profile_has_pending_work(&answers->profile))
		source.is_hurried = true;
	r = ask_for_most(source, request, &answers->other, &why);
	if (r < 0 && r != -EBADR && r != -EINTR)
		log_warning("The page lacks the %s. %s", has_waits ? "CPU time" : "waits", why.text);
	if (r < 0 || measure_info(answers->other.measure)->has_waits == has_waits) {
		profile_done(&answers->other);
		answers->other = (struct profile){};
	}
	answers->is_other_reduced = r > 0;
}

int dump_request(struct dump_source source, const struct profile_request *request, const struct format *format,
		 struct dump_answers *out, struct complaint *why)
{
	struct profile_request detailed = *request;
	int r;

	dump_set_detail(&detailed, format);
	if (!format->is_explorable)
		return ask(source, &detailed, &out->profile, why);
	r = ask_for_most(source, detailed, &out->profile, why);
	if (r < 0)
		return r;
	out->is_reduced = r > 0;
	/* Wall time has both already, and samples without times are from a file of one kind. */
	if (out->profile.measure != MEASURE_WALL_TIME && (out->profile.buckets.n > 0 || out->is_reduced))
		ask_for_other(source, detailed, out);
	return 0;
}

int dump_name_waits(const struct format *format, struct dump_answers *answers)
{
	if (format->ranks_functions &&
	    (profile_name_wait_callers(&answers->profile) < 0 || profile_name_wait_callers(&answers->other) < 0))
		return log_oom();
	return 0;
}

struct dump dump_of(const struct dump_answers *answers, const struct client *client, const struct filter *filter)
{
	return (struct dump){
		.profile = &answers->profile,
		.filter = filter,
		.within = "",
		.file = client->file,
		.other = &answers->other,
		.is_reduced = answers->is_reduced,
		.is_other_reduced = answers->is_other_reduced,
	};
}

static int write_dump(const void *what, FILE *out)
{
	const struct formatted_dump *formatted = what;

	return formatted->format->write(&formatted->dump, out);
}

int dump_write(const struct output *output, struct dump dump)
{
	return output_write(output, write_dump, &(struct formatted_dump){ output->format, dump });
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
