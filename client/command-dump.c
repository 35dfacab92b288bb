#include <inttypes.h>

#include "client/format.h"
#include "client/output-file.h"
#include "client/query.h"
#include "common/heap.h"

static const struct format {
	const char *name, *extension;
	int (*write)(const struct profile *profile, FILE *out);
	enum detail detail;
} formats[] = {
	{ "text", ".txt", format_text, DETAIL_THREADS },
	{ "folded", ".folded", format_folded, DETAIL_NAMES },
};

struct dump {
	const struct format *format;
	const char *path;
};

static int set_format(void *target, const char *value, struct complaint *why)
{
	ARRAY_FOREACH(format, formats)
		if (streq(value, format->name)) {
			((struct dump *)target)->format = format;
			return 0;
		}
	return complain(why, "Unknown format '%s'. Use text or folded.", value);
}

static int set_output(void *target, const char *value, struct complaint *why)
{
	((struct dump *)target)->path = streq(value, "-") ? NULL : value;
	return *value ? 0 : complain(why, "The value is empty. Give a file name.");
}

static int choose_format(struct dump *dump)
{
	static const char *const foreign_extensions[] = { ".json", ".pb.gz", ".html", ".svg" };

	if (dump->format)
		return 0;
	dump->format = &formats[0];
	if (!dump->path)
		return 0;
	ARRAY_FOREACH(format, formats)
		if (endswith(dump->path, format->extension))
			dump->format = format;
	ARRAY_FOREACH(extension, foreign_extensions)
		if (endswith(dump->path, *extension))
			return log_error_errno(
				EINVAL, "profctl cannot write %s files. End the name in .txt or .folded.", *extension);
	return 0;
}

/* The text format says all this in its header; folded lines have no place for it. */
static void warn_of_gaps(const struct profile *profile)
{
	if (profile->names_pending > 0)
		log_warning("Some names are still being read. Ask again in a moment for those.");
	if (profile->samples_lost + profile->samples_throttled > 0)
		log_warning("In this period %" PRIu64 " samples were lost and about %" PRIu64
			    " throttled, beside %" PRIu64 " taken.",
			    profile->samples_lost, profile->samples_throttled, profile->samples_taken);
}

int command_dump(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl dump",
		.synopsis = "[FILTER] [--format text|folded] [-o FILE]",
		.summary = "Writes the profile of the last 5 minutes.",
	};
	static const struct opt opts[] = {
		{ "format", 'f', "FORMAT", "text, or folded lines for flame graph tools", set_format },
		{ "output", 'o', "FILE", "Write here; .txt or .folded picks the format", set_output },
		{},
	};
	struct profile_request request = { .span_s = DUMP_SPAN_S, .wait_ms = DUMP_NAMES_WAIT_MS };
	_cleanup_(profile_done) struct profile profile = {};
	static char buffer[256 * KIB];
	struct dump dump = {};
	struct complaint why;

	if (query_options_parse(argc, argv, &usage, opts, &dump, &request.filter, client) < 0 ||
	    choose_format(&dump) < 0)
		return EXIT_USAGE;
	heap_favour_speed();
	request.detail = dump.format->detail;
	if (request_samples(client, &request, &profile, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	if (dump.format->write != format_text)
		warn_of_gaps(&profile);
	if (dump.path)
		return write_profile_to_file(dump.path, &profile, dump.format->write) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	return dump.format->write(&profile, stdout) < 0 && log_oom() ? EXIT_FAILURE : EXIT_SUCCESS;
}
