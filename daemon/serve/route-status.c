#include "daemon/serve/route-status.h"

#include <signal.h>

#include "common/clock.h"
#include "common/parse.h"
#include "daemon/roles/trouble.h"
#include "daemon/serve/route-session.h"

static json_t *describe_event(const struct event_list *events, size_t index)
{
	const struct event_spec *event = &events->events[index];
	struct cpuset cpus = event_cpus(event);
	json_t *cpu_numbers = json_array();

	CPUSET_FOREACH(cpu, &cpus)
		json_array_append_new(cpu_numbers, json_integer(cpu));
	return json_pack("{s:o, s:o, s:o, s:o, s:o}", "name", json_text(event->name), "frequency",
			 event->frequency ? json_integer((json_int_t)event->frequency) : json_null(), "period",
			 event->period ? json_integer((json_int_t)event->period) : json_null(), "leader",
			 json_text(event->leader == index ? NULL : events->events[event->leader].name), "cpus",
			 cpu_numbers);
}

static void set_counts(json_t *status, const struct recorder *recorder)
{
	const struct history_totals *totals = &recorder->history->totals;
	struct machine_counts machine = machine_counts(recorder->machine);
	struct catalog_counts catalog = catalog_counts(recorder->catalog);
	const struct {
		const char *key;
		uint64_t value;
	} counts[] = {
		{ "samples", totals->samples + recorder->n_waiting },
		{ "samples_lost", totals->lost },
		{ "samples_throttled", totals->throttled },
		{ "samples_truncated", totals->truncated },
		{ "samples_inferred", 0 }, /* a documented key; only stored history can have such stacks */
		{ "samples_with_user_frames", totals->with_user_frames },
		{ "samples_waiting", recorder->n_waiting },
		{ "names_pending", recorder_names_pending(recorder) },
		{ "model_gaps", machine.gaps },
		{ "processes", machine.running },
		{ "processes_tracked", machine.tracked },
		{ "images", catalog.images },
		{ "files_held", catalog.files_held },
		{ "history_bytes", history_bytes(recorder->history) },
	};

	ARRAY_FOREACH(count, counts)
		json_object_set_new(status, count->key, json_integer((json_int_t)count->value));
}

static json_t *json_seconds(uint64_t ns)
{
	return json_real((double)(uint64_t)(ns / NS_PER_MS) / 1000);
}

static json_t *describe_store(const struct archive *archive, uint64_t since_at, uint64_t now_at)
{
	const struct archive_state *state = archive_state(archive);

	return json_pack("{s:o, s:s, s:o, s:I, s:I, s:o, s:o, s:o}", "directory", json_text(state->directory), "state",
			 *state->problem                                    ? "failing"
			 : archive_is_slow(archive) || !state->has_reported ? "slow"
									    : "writing",
			 "problem", json_text(*state->problem ? state->problem : NULL), "bytes",
			 (json_int_t)state->report.n_bytes, "max_bytes", (json_int_t)state->limits.bytes,
			 "max_age_seconds", json_seconds(state->limits.age_ns), "unwritten_seconds",
			 json_seconds(ns_minus(now_at, MAX(state->stored_until_at, since_at))), "set_aside",
			 json_text(*state->report.set_aside ? state->report.set_aside : NULL));
}

static void set_history(json_t *status, const struct served *served)
{
	const struct history *history = served->recorder->history;
	const struct timebase *timebase = &history->timebase;
	const struct writer_report *report = served->archive ? &archive_state(served->archive)->report : NULL;
	uint64_t now_at = timebase_at(timebase, served->until_ns), oldest_at = history->begin_at;
	uint64_t oldest_wall_ns =
		served->recording ? 0 : shifted(oldest_at, timebase->stretches.items[0].wall_offset_s);

	if (report && report->oldest_wall_ns != 0 && (int64_t)report->oldest_at < (int64_t)oldest_at) {
		oldest_at = report->oldest_at;
		oldest_wall_ns = report->oldest_wall_ns;
	}
	json_object_set_new(status, "history_seconds", json_seconds((uint64_t)MAX((int64_t)(now_at - oldest_at), 0)));
	json_object_set_new(status, "history_since",
			    served->recording ? json_null() : json_integer((json_int_t)(oldest_wall_ns / NS_PER_S)));
	json_object_set_new(status, "store",
			    report ? describe_store(served->archive, timebase->run.begin_at, now_at) : json_null());
}

static json_t *describe_problems(void)
{
	json_t *problems = json_array();

	for (enum trouble kind = 0; kind < N_TROUBLES; kind++)
		if (trouble_text(kind))
			json_array_append_new(problems, json_text(trouble_text(kind)));
	return problems;
}

void route_status(const struct served *served, const struct viewer *viewer, struct evhttp_request *request)
{
	json_t *events, *status;

	if (!http_read_parameters(request, &(struct opt_group){}))
		return;
	served->catch_up(served->userdata);
	events = json_array();
	for (size_t i = 0; i < served->events->n; i++)
		json_array_append_new(events, describe_event(served->events, i));
	status = json_pack("{s:s, s:i, s:o, s:o, s:o, s:o}", "version", PROFD_VERSION, "pid", getpid(),
			   "uptime_seconds", json_seconds(monotonic_ns() - served->started_ns), "recording",
			   json_text(served->recording), "cgroup", json_text(served->cgroup), "events", events);
	json_object_set_new(status, "closeups", viewer->is_restricted ? json_array() : describe_sessions(served));
	json_object_set_new(status, "is_restricted", json_boolean(viewer->is_restricted));
	json_object_set_new(status, "problems", describe_problems());
	set_history(status, served);
	set_counts(status, served->recorder);
	served->describe(served->userdata, status);
	http_send_json(request, HTTP_OK, status);
}

static int set_pid(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a process id", 1, INT32_MAX, target, why);
}

static const char *state_name(const struct served *served, struct pid_report report, pid_t pid)
{
	if (report.state == PID_THREAD)
		return "thread";
	if (report.state == PID_RUNNING)
		return "running";
	if (served->cgroup && report.state == PID_UNKNOWN && (kill(pid, 0) == 0 || errno == EPERM))
		return "unseen";
	return report.state == PID_EXITED ? "exited" : "unknown";
}

void route_process(const struct served *served, const struct viewer *viewer, struct evhttp_request *request)
{
	static const struct opt opts[] = { { .name = "pid", .value_name = "N", .set = set_pid }, {} };
	struct pid_report report;
	uint64_t pid = 0;
	bool is_hidden;

	if (!http_read_parameters(request, (struct opt_group[]){ { "", opts, &pid }, {} }))
		return;
	if (pid == 0) {
		http_send_error(request, HTTP_BADREQUEST, "Say which process, as in /v1/process?pid=1234.");
		return;
	}
	served->catch_up(served->userdata);
	report = machine_report_pid(served->recorder->machine, (uint32_t)pid);
	/* The same answer whether or not there is such a process. */
	is_hidden = !viewer_may_see(viewer, report.debugger);
	if (is_hidden)
		report = (struct pid_report){};
	http_send_json(request, HTTP_OK,
		       json_pack("{s:s, s:o, s:o, s:o}", "state",
				 is_hidden ? "hidden" : state_name(served, report, (pid_t)pid), "name",
				 json_text(*report.name ? report.name : NULL), "process",
				 report.process_pid ? json_integer(report.process_pid) : json_null(),
				 "exited_seconds_ago",
				 report.state == PID_EXITED ? json_seconds(ns_minus(served->until_ns, report.exit_ns))
							    : json_null()));
}
