#include "client/query.h"

#include "client/no-samples.h"

int request_samples(const struct client *client, const struct profile_request *request, struct profile *profile,
		    struct complaint *why)
{
	int r = request_profile(client, request, profile, why);

	if (r < 0 || profile->stacks.n > 0)
		return r;
	explain_no_samples(client, &request->filter, profile, why);
	return -ENODATA;
}

int query_options_parse(int argc, char **argv, const struct usage *usage, const struct opt *opts, void *target,
			struct filter *filter, struct client *client)
{
	const struct opt_group groups[] = {
		{ "Options", opts, target },
		{ "Filter", filter_opts, filter },
		{ "Connection", client_opts, client },
		{},
	};
	struct complaint why;

	if (options_parse(argc, argv, usage, groups) < 0)
		return -EINVAL;
	return filter_validate(filter, &why) < 0 ? log_error_errno(EINVAL, "%s", why.text) : 0;
}
