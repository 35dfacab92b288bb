#include "client/query/no-samples.h"

#include <inttypes.h>
#include <stdarg.h>

#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/query/nearest-names.h"

#define SIGHTINGS_TOLD 3

struct inquiry {
	const struct client *client;
	const struct filter *filter;
	json_t *status;
	bool is_recording;
	bool is_past; /* the state of things now tells little about it */
	char period[200];
};

_printf_(2, 3) static void add_sentence(struct complaint *why, const char *format, ...)
{
	size_t used = strlen(why->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why->text + used, sizeof(why->text) - used, format, arguments);
	va_end(arguments);
}

/* False if history has no samples of it at all. */
static bool tell_when_it_ran(const struct inquiry *inquiry, const char *noun, uint32_t id, struct complaint *why)
{
	struct filter filter = { .pids = inquiry->filter->pids, .tids = inquiry->filter->tids };
	_cleanup_(json_decrefp) json_t *sightings = NULL;
	const json_t *processes, *process;
	size_t index;

	STRING_SET(filter.event, inquiry->filter->event);
	if (inquiry->is_recording ||
	    request_filtered_json(inquiry->client, "/v1/sightings", &filter, "", &sightings, why) < 0)
		return false;
	processes = json_object_get(sightings, "processes");
	if (json_array_size(processes) == 0)
		return false;
	complaint_set(why, "%s %u has no samples %s.", noun, id, inquiry->period);
	json_array_foreach(processes, index, process)
		if (index < SIGHTINGS_TOLD)
			add_sentence(why, " %s ran as %s from %s.", index == 0 ? "It" : "An earlier one with that id",
				     json_string_value(json_object_get(process, "name")) ?: UNKNOWN_NAME,
				     format_wall_range(json_unsigned_at(process, "first_ns"),
						       json_unsigned_at(process, "last_ns"))
					     .text);
	process = json_array_get(processes, 0);
	add_sentence(why, " Ask with %s.",
		     format_period_options(json_unsigned_at(process, "first_ns"), json_unsigned_at(process, "last_ns"))
			     .text);
	return true;
}

static void explain_id(const struct inquiry *inquiry, struct complaint *why)
{
	const struct filter *filter = inquiry->filter;
	bool is_pid = filter->pids.n > 0, is_confined = json_is_string(json_object_get(inquiry->status, "cgroup"));
	uint32_t id = (is_pid ? filter->pids : filter->tids).ids[0];
	const char *children = is_pid && !filter->children ? " If its children do the work, add --children." : "";
	const char *noun = is_pid ? "Process" : "Thread", *state, *name;
	_cleanup_(json_decrefp) json_t *report = NULL;
	char target[48];

	if (tell_when_it_ran(inquiry, noun, id, why))
		return;
	snprintf(target, sizeof(target), "/v1/process?pid=%u", id);
	if (request_json(inquiry->client, target, &report, why) < 0)
		return;
	state = json_string_value(json_object_get(report, "state")) ?: "";
	name = json_string_value(json_object_get(report, "name")) ?: UNKNOWN_NAME;

	if (streq(state, "thread") && is_pid)
		complaint_set(why, "%u is a thread of %s, not a process. Use --tid %u, or --pid %lld.", id, name, id,
			      json_integer_value(json_object_get(report, "process")));
	else if (streq(state, "hidden"))
		complaint_set(why, "%s %u is not known to be one of yours. Check the id.", noun, id);
	else if (inquiry->is_past && !streq(state, "unknown"))
		complaint_set(why, "%s %u has no samples %s, or at any other time that history reaches.%s", noun, id,
			      inquiry->period, children);
	else if (streq(state, "running") || streq(state, "thread"))
		complaint_set(why,
			      "%s %u (%s) is idle%s: it has no samples %s. --event wait shows what it waits for.%s",
			      noun, id, name, is_confined ? ", or has left the sampled cgroup" : "", inquiry->period,
			      children);
	else if (streq(state, "exited"))
		complaint_set(why, "%s %u (%s) is gone: it exited %s %s, and has no samples %s.%s", noun, id, name,
			      format_duration(json_number_value(json_object_get(report, "exited_seconds_ago"))).text,
			      inquiry->is_recording ? "before the end" : "ago", inquiry->period, children);
	else if (streq(state, "unseen"))
		complaint_set(why,
			      "%s %u is idle, or outside the cgroup that profd samples. 'profctl status' shows which "
			      "cgroup that is.",
			      noun, id);
	else if (inquiry->is_recording)
		complaint_set(why, "%s %u is unknown: it is not in the recording. Check the id, or use --comm NAME.",
			      noun, id);
	else
		complaint_set(why,
			      "%s %u is unknown: it is not running, and history has no samples of it. Check the id, or "
			      "use --comm NAME.",
			      noun, id);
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

static void explain_filter(const struct inquiry *inquiry, struct complaint *why)
{
	const struct filter *filter = inquiry->filter;
	_cleanup_free_ char *file = client_format_options(inquiry->client, &(struct filter){});
	const char *grouping = "thread";

	if (filter_selects_stacks(filter))
		grouping = "function";
	else if (*filter->container)
		grouping = "container";
	else if (filter->has_uid)
		grouping = "user";
	else if (*filter->unit || *filter->cgroup)
		grouping = "unit";
	complaint_set(why, "No samples %s match the filter. 'profctl top%s --by %s' shows what has run.",
		      inquiry->period, file ?: "", grouping);
	if (filter->has_cpus && inquiry->is_recording)
		add_sentence(why, " A recording has CPU numbers only if it was made with -a or --sample-cpu.");
}

static void explain(const struct inquiry *inquiry, const struct coverage *coverage, struct complaint *why)
{
	const struct filter *filter = inquiry->filter;
	bool selects_only_ids = !filter_selects_more_than_ids(filter),
	     has_one_id = filter->pids.n + filter->tids.n == 1;

	if (inquiry->is_past && coverage->duration_ns == 0 && !has_one_id)
		complaint_set(why, "No samples: nothing was recorded %s.", inquiry->period);
	else if (!inquiry->is_past && json_is_true(json_object_get(inquiry->status, "cgroup_removed")))
		complaint_set(why,
			      "No samples %s match, and the sampled cgroup has been removed. Sampling resumes if it is "
			      "created again.",
			      inquiry->period);
	else if (filter->has_cpus && !inquiry->is_recording && !inquiry->is_past &&
		 !samples_any_of(inquiry->status, &filter->cpus))
		complaint_set(why, "profd does not sample CPU %s. 'profctl status' lists those that it does.",
			      cpuset_format(&filter->cpus).text);
	else if (suggest_names(inquiry->client, filter, coverage, inquiry->period, why))
		return;
	else if (filter_has_waits(filter) && filter->waits != 0 && filter->waits != WAITS_ALL)
		complaint_set(why, "No visit %s has found such a wait.", inquiry->period);
	else if (has_one_id && selects_only_ids)
		explain_id(inquiry, why);
	else if (!filter_selects_all(filter))
		explain_filter(inquiry, why);
	else if (coverage->is_restricted)
		complaint_set(why, "No samples of yours %s.", inquiry->period);
	else if (filter_has_waits(filter))
		complaint_set(why, "No visit %s has found a thread.", inquiry->period);
	else if (inquiry->is_past)
		complaint_set(why,
			      "No samples %s: what profd watched was idle. 'profctl timeline' shows when it was busy.",
			      inquiry->period);
	else if (inquiry->is_recording)
		complaint_set(why, "No samples in the recording. Record for longer, or at a higher rate.");
	else
		complaint_set(why, "No samples %s: what profd watches has been idle. Try again once it is busy.",
			      inquiry->period);
}

static void add_notes(const struct coverage *coverage, const struct filter *filter, struct complaint *why)
{
	_cleanup_free_ char *notes = NULL;
	size_t size;
	FILE *out = open_memstream(&notes, &size);

	if (!out)
		return;
	print_period_notes(coverage, filter, 0, "", out);
	if (fclose(out) != 0)
		return;
	for (char *rest, *note = strtok_r(notes, "\n", &rest); note; note = strtok_r(NULL, "\n", &rest))
		add_sentence(why, " %s", note);
}

void explain_no_samples(const struct client *client, const struct filter *filter, const struct coverage *coverage,
			uint64_t n_lost, struct complaint *why)
{
	struct inquiry inquiry = {
		client, filter, NULL, coverage_is_recording(coverage), !coverage->ends_now, "in the recording"
	};

	if (client->file && !filter_has_period(filter))
		STRING_SET(inquiry.period, "in the file");
	else if (inquiry.is_recording && filter_has_period(filter))
		STRING_SET(inquiry.period, "in that part of the recording");
	else if (!inquiry.is_recording && inquiry.is_past)
		snprintf(inquiry.period, sizeof(inquiry.period), "from %s",
			 format_wall_range(coverage->begin_wall_ns, coverage->end_wall_ns).text);
	else if (!inquiry.is_recording)
		snprintf(inquiry.period, sizeof(inquiry.period), "in the last %s",
			 format_duration((double)coverage->duration_ns / 1e9).text);
	if (request_json(client, "/v1/status", &inquiry.status, why) < 0)
		return;
	explain(&inquiry, coverage, why);
	json_decref(inquiry.status);
	add_notes(coverage, filter, why);
	if (n_lost > 0)
		add_sentence(why, " However, %s %s lost in that time, and may have matched.",
			     format_samples(n_lost).text, n_lost == 1 ? "was" : "were");
}
