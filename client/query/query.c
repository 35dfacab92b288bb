#include "client/query/query.h"

#include "client/query/no-samples.h"
#include "client/query/pending.h"
#include "common/parse.h"

#define GROUPS_MAX 8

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

int query_options_parse(int argc, char **argv, const struct usage *usage, const struct opt_group *own_groups,
			struct filter *filter, struct client *client)
{
	struct opt_group groups[GROUPS_MAX] = {}, *group = groups;
	struct complaint why;
	int r;

	while (own_groups->title)
		*group++ = *own_groups++;
	*group++ = (struct opt_group){ "Filter", filter_opts, filter };
	*group = (struct opt_group){ "Connection", client_opts, client };
	r = options_parse(argc, argv, usage, groups);
	if (r >= 0 && filter_validate(filter, &why) < 0)
		return log_error_errno(EINVAL, "%s", why.text);
	return r;
}
