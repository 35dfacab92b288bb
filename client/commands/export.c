#include "client/commands/commands.h"
#include "client/formats/output.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/query/nearest-names.h"
#include "client/query/no-samples.h"
#include "client/query/query.h"

#define SPAN_S 3600

static int set_path(void *target, const char *value, struct complaint *why)
{
	*(const char **)target = value;
	return *value ? 0 : complain(why, "The value is empty. Give a file name.");
}

static int write_bytes(const void *what, FILE *out)
{
	const struct byte_vec *bytes = what;

	fwrite(bytes->items, 1, bytes->n, out);
	return 0;
}

/* A service that only waits is worth a file too. */
static int request_totals(const struct client *client, const struct filter *filter, struct profile *totals,
			  struct complaint *why)
{
	struct profile_request request = { *filter, DETAIL_NAMES, .span_s = SPAN_S, .has_no_stacks = true };
	_cleanup_(profile_done) struct profile waits = {};
	int r = request_profile(client, &request, totals, why);

	if (r < 0 || totals->task_totals.n > 0)
		return r;
	STRING_SET(request.filter.event, WAIT_EVENT_NAME);
	if (!*filter->event && request_profile(client, &request, &waits, why) == 0 && waits.task_totals.n > 0)
		return 0;
	explain_no_samples(client, filter, &totals->coverage, totals->samples_lost, why);
	return -ENODATA;
}

static int export(const struct client *client, const struct filter *filter, const struct output *output)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	_cleanup_(profile_done) struct profile totals = {};
	struct complaint why;
	int r = output_try(output);

	if (r < 0)
		return r;
	if (request_totals(client, filter, &totals, &why) < 0 || request_export(client, filter, &bytes, &why) < 0)
		return log_error_errno(EIO, "%s", why.text);
	warn_of_unmatched_names(client, filter, &totals.coverage);
	r = output_write(output, write_bytes, &bytes);
	if (r < 0 || !output->path)
		return r;
	if (totals.coverage.has_no_duration)
		log_info("Wrote %s to %s.", format_bytes((double)bytes.n).text, output->path);
	else
		log_info("Wrote %s to %s, which covers %s.", format_bytes((double)bytes.n).text, output->path,
			 format_period(&totals.coverage).text);
	print_period_notes(&totals.coverage, filter, 0, "", stderr);
	return 0;
}

int command_export(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl export",
		.synopsis = "[FILE] [FILTER] [--since TIME] [--until TIME] -o FILE.profd",
		.summary = "Saves the last hour of history, or any other period, with nothing but what the filter "
			   "selects.\n"
			   "top, why, timeline, diff and dump read the file, with no daemon and no privileges.",
		.examples = "profctl export --unit shop --since 02:30 --until 03:30 -o night.profd\n"
			    "profctl why night.profd\n",
	};
	static const struct opt opts[] = { { "output", 'o', "FILE", "Write here, or with - to stdout", set_path }, {} };
	struct operands files = { .n_max = 1 };
	struct output output = {};
	struct filter filter = {};
	const struct opt_group groups[] = { { "Output", opts, &output.path }, { "Period", period_opts, &filter }, {} };

	if (query_options_parse_with_files(argc, argv, &usage, groups, &filter, client, &files) < 0)
		return EXIT_USAGE;
	if (!output.path || (streq(output.path, "-") && isatty(STDOUT_FILENO))) {
		log_error("Say where to write it, as in 'profctl export -o night.profd'.");
		return EXIT_USAGE;
	}
	if (*filter.hide) {
		log_error("An export keeps whole stacks. Give --hide to the commands that read it.");
		return EXIT_USAGE;
	}
	if (streq(output.path, "-"))
		output.path = NULL;
	if (query_check_output(&files, output.path) < 0)
		return EXIT_USAGE;
	return query_open_file(client, &files) < 0 || export(client, &filter, &output) < 0 ? EXIT_FAILURE
											   : EXIT_SUCCESS;
}
