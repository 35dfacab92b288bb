#include "client/query/query.h"

#include <sys/stat.h>

#include "client/connection/private-daemon.h"
#include "client/query/no-samples.h"
#include "client/query/pending.h"
#include "common/parse.h"

#define GROUPS_MAX 10

static int set_by(void *target, const char *value, struct complaint *why)
{
	return grouping_parse(value, &((struct ranking_choice *)target)->grouping, why);
}

static int set_rows(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a number of rows", 1, INT32_MAX, &((struct ranking_choice *)target)->max_rows,
			     why);
}

const struct opt ranking_opts[] = {
	{ "by", 0, "WHAT", GROUPING_NAMES, set_by },
	{ "rows", 'n', "ROWS", "Show at most this many rows", set_rows },
	{},
};

static int set_text_or_json(void *target, const char *value, struct complaint *why)
{
	if (!streq(value, "text") && !streq(value, "json"))
		return complain(why, "Unknown format '%s'. Use text or json.", value);
	*(bool *)target = streq(value, "json");
	return 0;
}

const struct opt text_or_json_opts[] = {
	{ "format", 'f', "FORMAT", "text or json", set_text_or_json },
	{},
};

static int refuse_if_empty(const struct client *client, const struct filter *filter, const struct profile *profile,
			   struct complaint *why)
{
	if (profile->stacks.n > 0)
		return 0;
	explain_no_samples(client, filter, &profile->coverage, profile->samples_lost, why);
	return -ENODATA;
}

int request_samples(const struct client *client, const struct profile_request *request, struct profile *profile,
		    struct complaint *why)
{
	int r = request_profile(client, request, profile, why);

	if (r < 0)
		return r;
	return refuse_if_empty(client, &request->filter, profile, why);
}

int request_finished_samples(const struct client *client, const struct profile_request *request,
			     struct profile *profile, struct complaint *why)
{
	int r = request_finished_profile(client, request, false, profile, why);

	if (r < 0)
		return r;
	return refuse_if_empty(client, &request->filter, profile, why);
}

static void list_groups(const struct opt_group *own_groups, struct filter *filter, struct client *client,
			struct opt_group ret[GROUPS_MAX])
{
	while (own_groups->title)
		*ret++ = *own_groups++;
	*ret++ = (struct opt_group){ "Filter", filter_opts, filter };
	*ret++ = (struct opt_group){ "Frames", hide_opts, filter };
	*ret++ = (struct opt_group){ "Connection", client_opts, client };
	*ret = (struct opt_group){};
}

static int check_filter(struct filter *filter)
{
	const struct {
		const char *option, *text;
	} patterns[] = { { "focus", filter->focus }, { "ignore", filter->ignore }, { "hide", filter->hide } };
	struct complaint why;

	ARRAY_FOREACH(each, patterns) {
		_cleanup_(pattern_done) struct pattern pattern = {};

		if (pattern_compile(&pattern, each->text, &why) < 0)
			return log_error_errno(EINVAL, "--%s: %s", each->option, why.text);
	}
	if (filter_validate(filter, &why) < 0)
		return log_error_errno(EINVAL, "%s", why.text);
	return 0;
}

int query_options_parse(int argc, char **argv, const struct usage *usage, const struct opt_group *own_groups,
			struct filter *filter, struct client *client)
{
	struct opt_group groups[GROUPS_MAX];
	int r;

	list_groups(own_groups, filter, client, groups);
	r = options_parse(argc, argv, usage, groups);
	return r >= 0 && check_filter(filter) < 0 ? -EINVAL : r;
}

int query_options_parse_with_files(int argc, char **argv, const struct usage *usage, const struct opt_group *own_groups,
				   struct filter *filter, struct client *client, struct operands *files)
{
	struct opt_group groups[GROUPS_MAX];

	list_groups(own_groups, filter, client, groups);
	if (options_parse_with_operands(argc, argv, usage, groups, files) < 0)
		return -EINVAL;
	for (size_t i = 0; i < files->n; i++) {
		const char *word = files->items[i];

		if (!strpbrk(word, "/.") && !streq(word, "-") && access(word, F_OK) < 0)
			return log_error_errno(
				EINVAL,
				"Unexpected argument '%s': there is no such file. To select processes, use "
				"--pid, --comm or --unit.",
				word);
	}
	return check_filter(filter);
}

int query_open_file(struct client *client, const struct operands *files)
{
	return files->n > 0 ? client_open_file(client, files->items[0]) : 0;
}

void query_adopt_file_event(const struct client *client, struct filter *filter)
{
	struct profile_request request = { .detail = DETAIL_NAMES, .span_s = DUMP_SPAN_S, .has_no_stacks = true };
	_cleanup_(profile_done) struct profile totals = {};

	if (client->file && !*filter->event && request_profile(client, &request, &totals, &(struct complaint){}) == 0 &&
	    measure_info(totals.measure)->has_waits)
		STRING_SET(filter->event, profile_string(&totals, totals.event));
}

int query_check_output(const struct operands *files, const char *path)
{
	struct stat input, output;

	for (size_t i = 0; path && i < files->n; i++)
		if (stat(path, &output) == 0 && S_ISREG(output.st_mode) && stat(files->items[i], &input) == 0 &&
		    input.st_dev == output.st_dev && input.st_ino == output.st_ino)
			return log_error_errno(EINVAL, "%s is the file that is read. Write to another.", path);
	return 0;
}
