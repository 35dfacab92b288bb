#include <inttypes.h>

#include "client/format.h"
#include "client/output.h"
#include "client/period-text.h"
#include "client/query.h"
#include "common/heap.h"

struct dump {
	struct profile_request request;
	struct profile profile;
};

static void dump_done(struct dump *dump)
{
	profile_done(&dump->profile);
}

static int write_text(const void *what, FILE *out)
{
	const struct dump *dump = what;

	return format_text(&dump->profile, &dump->request.filter, out);
}

/* The text format says all this in its header; folded lines have no place for it. */
static int write_folded(const void *what, FILE *out)
{
	const struct filter *filter = &((const struct dump *)what)->request.filter;
	const struct profile *profile = &((const struct dump *)what)->profile;

	if (filter_has_period(filter))
		log_notice("Period: %s", format_period(&profile->coverage).text);
	print_period_notes(&profile->coverage, filter, 0, "", stderr);
	if (profile->names_pending > 0)
		log_warning("Some names are still being read. Ask again in a moment for those.");
	if (profile->samples_lost + profile->samples_throttled > 0)
		log_warning("In this period %" PRIu64 " samples were lost and about %" PRIu64
			    " throttled, beside %" PRIu64 " taken.",
			    profile->samples_lost, profile->samples_throttled, profile->samples_taken);
	return format_folded(profile, out);
}

int command_dump(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl dump",
		.synopsis = "[FILTER] [--since TIME] [--until TIME] [--format text|folded] [-o FILE]",
		.summary = "Writes the profile of the last 5 minutes, or of any other period.",
	};
	_cleanup_(dump_done) struct dump dump = {
		.request = { .is_brief = true, .span_s = DUMP_SPAN_S, .wait_ms = DUMP_NAMES_WAIT_MS }
	};
	struct filter *filter = &dump.request.filter;
	struct output output = {};
	const struct opt_group groups[] = { { "Output", output_opts, &output }, { "Period", period_opts, filter }, {} };
	struct complaint why;

	if (query_options_parse(argc, argv, &usage, groups, filter, client) < 0 || output_choose_format(&output) < 0)
		return EXIT_USAGE;
	heap_favour_speed();
	dump.request.detail = output.format == FORMAT_TEXT ? DETAIL_THREADS : DETAIL_NAMES;
	if (request_samples(client, &dump.request, &dump.profile, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	return output_write(&output, output.format == FORMAT_TEXT ? write_text : write_folded, &dump) < 0
		       ? EXIT_FAILURE
		       : EXIT_SUCCESS;
}
