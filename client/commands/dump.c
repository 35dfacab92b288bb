#include "client/commands/commands.h"
#include "client/query/dump-output.h"
#include "client/query/nearest-names.h"
#include "client/query/no-samples.h"
#include "client/query/query.h"
#include "common/heap.h"

int command_dump(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl dump",
		.synopsis = "[FILE] [FILTER] [--since TIME] [--until TIME] [--format FORMAT] [-o FILE]",
		.summary = "Writes the profile of the last 5 minutes, or of any other period.",
		.examples = "profctl dump --pid 1234 > out.txt\n"
			    "profctl dump --unit nginx -o flame.html\n"
			    "profctl dump --since 03:10 --until 03:15 -o night.pb.gz\n"
			    "profctl dump perf.data -o flame.html\n",
	};
	struct profile_request request = { .span_s = DUMP_SPAN_S, .wait_ms = DUMP_NAMES_WAIT_MS };
	_cleanup_(dump_answers_done) struct dump_answers answers = {};
	const struct profile *profile = &answers.profile;
	struct filter *filter = &request.filter;
	struct output output = {};
	const struct opt_group groups[] = { { "Output", output_opts, &output }, { "Period", period_opts, filter }, {} };
	struct operands files = { .n_max = 1 };
	struct complaint why;

	if (query_options_parse_with_files(argc, argv, &usage, groups, filter, client, &files) < 0 ||
	    output_choose_format(&output) < 0 || query_check_output(&files, output.path) < 0)
		return EXIT_USAGE;
	if (query_open_file(client, &files) < 0)
		return EXIT_FAILURE;
	heap_favour_speed();
	if (dump_request((struct dump_source){ .client = client }, &request, output.format, &answers, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	if (profile->stacks.n == 0) {
		explain_no_samples(client, filter, &profile->coverage, profile->samples_lost, &why);
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	warn_of_unmatched_names(client, filter, &profile->coverage);
	dump_tell_notes(&output, profile, filter);
	if (dump_name_waits(output.format, &answers) < 0 || dump_write(&output, dump_of(&answers, client, filter)) < 0)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
