#include "client/no-samples.h"

#include <inttypes.h>

#include "client/quantity.h"

struct inquiry {
	const struct client *client;
	const struct filter *filter;
	json_t *status;
	bool is_recording;
	char period[64];
};

static void explain_id(const struct inquiry *inquiry, struct complaint *why)
{
	const struct filter *filter = inquiry->filter;
	bool is_pid = filter->pids.n > 0;
	uint32_t id = (is_pid ? filter->pids : filter->tids).ids[0];
	const char *children = is_pid && !filter->children ? " If its children do the work, add --children." : "";
	const char *noun = is_pid ? "Process" : "Thread", *state, *name;
	_cleanup_(json_decrefp) json_t *report = NULL;
	char target[48];

	snprintf(target, sizeof(target), "/v1/process?pid=%u", id);
	if (request_json(inquiry->client, target, &report, why) < 0)
		return;
	state = json_string_value(json_object_get(report, "state")) ?: "";
	name = json_string_value(json_object_get(report, "name")) ?: UNKNOWN_NAME;

	if (streq(state, "thread") && is_pid)
		complaint_set(why, "%u is a thread of %s, not a process. Use --tid %u, or --pid %lld.", id, name, id,
			      json_integer_value(json_object_get(report, "process")));
	else if (streq(state, "running") || streq(state, "thread"))
		complaint_set(
			why,
			"%s %u (%s) is idle%s: it has no samples %s. profd sees only time on a CPU, not waiting.%s",
			noun, id, name,
			json_is_string(json_object_get(inquiry->status, "cgroup")) ? ", or has left the sampled cgroup"
										   : "",
			inquiry->period, children);
	else if (streq(state, "exited"))
		complaint_set(why, "%s %u (%s) is gone: it exited %s %s, and has no samples %s.%s", noun, id, name,
			      format_duration(json_number_value(json_object_get(report, "exited_seconds_ago"))).text,
			      inquiry->is_recording ? "before the end" : "ago", inquiry->period, children);
	else if (streq(state, "unseen"))
		complaint_set(why,
			      "%s %u is idle, or outside the cgroup that profd samples. 'profctl status' shows which "
			      "cgroup that is.",
			      noun, id);
	else
		complaint_set(why, "%s %u is unknown: %s. Check the id, or use --comm NAME.", noun, id,
			      inquiry->is_recording ? "it is not in the recording"
						    : "it is not running, and profd has not seen it lately");
}

static bool samples_any_of(const json_t *status, const struct cpuset *cpus)
{
	const json_t *event, *cpu;
	size_t i, k;

	json_array_foreach(json_object_get(status, "events"), i, event)
		json_array_foreach(json_object_get(event, "cpus"), k, cpu)
			if (cpuset_has(cpus, (unsigned)json_integer_value(cpu)))
				return true;
	return false;
}

static void explain(const struct inquiry *inquiry, const struct profile *profile, struct complaint *why)
{
	const struct filter *filter = inquiry->filter;
	bool selects_only_ids = !filter_selects_more_than_ids(filter);

	if (json_is_true(json_object_get(inquiry->status, "cgroup_removed")))
		complaint_set(why,
			      "No samples %s match, and the sampled cgroup has been removed. Restart profd to sample a "
			      "new one of that name.",
			      inquiry->period);
	else if (filter->has_cpus && !inquiry->is_recording && !samples_any_of(inquiry->status, &filter->cpus))
		complaint_set(why, "profd does not sample CPU %s. 'profctl status' lists those that it does.",
			      cpuset_format(&filter->cpus).text);
	else if (filter->pids.n + filter->tids.n == 1 && selects_only_ids)
		explain_id(inquiry, why);
	else if (filter->pids.n + filter->tids.n > 0 || !selects_only_ids)
		complaint_set(why, "No samples %s match the filter. 'profctl top --by %s' shows what has run.%s",
			      inquiry->period,
			      *filter->container                 ? "container"
			      : filter->has_uid                  ? "user"
			      : *filter->unit || *filter->cgroup ? "unit"
								 : "thread",
			      filter->has_cpus && inquiry->is_recording
				      ? " A recording has CPU numbers only if it was made with -a or --sample-cpu."
				      : "");
	else if (inquiry->is_recording)
		complaint_set(why, "No samples in the recording. Record for longer, or at a higher rate.");
	else
		complaint_set(why, "No samples %s: what profd watches has been idle. Try again once it is busy.",
			      inquiry->period);
}

void explain_no_samples(const struct client *client, const struct filter *filter, const struct profile *profile,
			struct complaint *why)
{
	struct inquiry inquiry = { client, filter, NULL, profile->begin_wall_ns == 0, "in the recording" };
	size_t used;

	if (!inquiry.is_recording)
		snprintf(inquiry.period, sizeof(inquiry.period), "in the last %s",
			 format_duration(profile_seconds(profile)).text);
	if (request_json(client, "/v1/status", &inquiry.status, why) < 0)
		return;
	explain(&inquiry, profile, why);
	json_decref(inquiry.status);

	used = strlen(why->text);
	if (profile->samples_lost > 0)
		snprintf(why->text + used, sizeof(why->text) - used,
			 " However, %" PRIu64 " samples were lost in that time, and may have matched.",
			 profile->samples_lost);
}
