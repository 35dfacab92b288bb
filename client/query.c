#include "client/query.h"

#include "client/quantity.h"

static void explain_id(const struct client *client, const struct filter *filter, const char *period,
		       struct complaint *why)
{
	bool is_pid = filter->pids.n > 0;
	uint32_t id = (is_pid ? filter->pids : filter->tids).ids[0];
	const char *noun = is_pid ? "Process" : "Thread", *state, *name;
	_cleanup_(json_decrefp) json_t *report = NULL;
	char target[48];

	snprintf(target, sizeof(target), "/v1/process?pid=%u", id);
	if (request_json(client, target, &report, why) < 0)
		return;
	state = json_string_value(json_object_get(report, "state")) ?: "";
	name = json_string_value(json_object_get(report, "name")) ?: UNKNOWN_NAME;

	if (streq(state, "thread") && is_pid)
		complaint_set(why, "%u is a thread of %s, not a process. Use --tid %u, or --pid %lld.", id, name, id,
			      json_integer_value(json_object_get(report, "process")));
	else if (streq(state, "running") || streq(state, "thread"))
		complaint_set(why,
			      "%s %u (%s) is idle: it has no samples %s. profd sees only time on a CPU, not waiting.%s",
			      noun, id, name, period,
			      is_pid && !filter->children ? " If its children do the work, add --children." : "");
	else if (streq(state, "exited"))
		complaint_set(why,
			      "%s %u (%s) is gone: it exited %s ago, and has no samples %s. If its children did the "
			      "work, use --pid with --children.",
			      noun, id, name,
			      format_duration(json_number_value(json_object_get(report, "exited_seconds_ago"))).text,
			      period);
	else if (streq(state, "unseen"))
		complaint_set(why,
			      "%s %u is idle, or outside the cgroup that profd samples. 'profctl status' shows which "
			      "cgroup that is.",
			      noun, id);
	else
		complaint_set(why,
			      "%s %u is unknown: it is not running, and profd has not seen it lately. Check the id, or "
			      "use --comm NAME.",
			      noun, id);
}

static void explain_no_samples(const struct client *client, const struct filter *filter, const struct profile *profile,
			       struct complaint *why)
{
	bool selects_only_ids = !*filter->comm && !filter->has_cpus && !*filter->event;
	char period[64] = "in the recording";

	if (profile->begin_wall_ns != 0)
		snprintf(period, sizeof(period), "in the last %s", format_duration(profile_seconds(profile)).text);
	if (filter->pids.n + filter->tids.n == 1 && selects_only_ids)
		explain_id(client, filter, period, why);
	else if (filter->pids.n + filter->tids.n > 0 || !selects_only_ids)
		complaint_set(why, "No samples %s match the filter. 'profctl top --by thread' shows what has run.",
			      period);
	else
		complaint_set(why, "No samples %s: what profd watches has been idle. Try again once it is busy.",
			      period);
}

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
