#include "daemon/serve/route-status.h"

#include "common/parse.h"
#include "daemon/loop/log-queue.h"
#include "daemon/roles/trouble.h"
#include "daemon/serve/route-session.h"

/* Takes the value. Without memory the key is left out, or the whole object is NULL. */
static void set(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(object, key, value);
}

static json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)count);
}

static json_t *json_count_or_null(uint64_t count)
{
	return count > 0 ? json_count(count) : json_null();
}

static json_t *json_text_or_null(const char *text)
{
	return *text ? json_text(text) : json_null();
}

/* In whole milliseconds. */
static json_t *json_seconds(uint64_t ns)
{
	uint64_t ms = ns / NS_PER_MS;

	return json_real((double)ms / 1000);
}

static json_t *describe_event(const struct event_list *events, size_t index)
{
	const struct event_spec *event = &events->events[index];
	const char *leader = event->leader == index ? NULL : events->events[event->leader].name;
	json_t *object = json_object(), *cpu_numbers = json_array();
	struct cpuset cpus = event_cpus(event);

	CPUSET_FOREACH(cpu, &cpus)
		json_array_append_new(cpu_numbers, json_integer(cpu));
	set(object, "name", json_text(event->name));
	set(object, "frequency", json_count_or_null(event->frequency));
	set(object, "period", json_count_or_null(event->period));
	set(object, "leader", json_text(leader));
	set(object, "cpus", cpu_numbers);
	return object;
}

static json_t *describe_events(const struct pipeline *pipeline)
{
	json_t *list = json_array();

	SOURCE_FOREACH(source, pipeline)
		for (size_t i = 0; source->events && !source->kind->has_waits && i < source->events->n; i++)
			json_array_append_new(list, describe_event(source->events, i));
	return list;
}

static void set_counts(json_t *status, const struct pipeline *pipeline)
{
	const struct recorder *recorder = &pipeline->recorder;
	const struct code_files *files = &pipeline->model.catalog->files;
	struct history_totals totals = pipeline_sample_totals(pipeline);
	struct machine_counts machine = machine_counts(pipeline->model.machine);

	set(status, "samples", json_count(totals.samples + recorder->n_waiting));
	set(status, "samples_lost", json_count(totals.lost));
	set(status, "samples_throttled", json_count(totals.throttled));
	set(status, "samples_truncated", json_count(totals.truncated));
	/* A documented key. Only stored history can have such stacks. */
	set(status, "samples_inferred", json_count(0));
	set(status, "samples_with_user_frames", json_count(totals.with_user_frames));
	set(status, "samples_waiting", json_count(recorder->n_waiting));
	set(status, "names_pending", json_count(pipeline_names_pending(pipeline)));
	set(status, "model_gaps", json_count(machine.gaps));
	set(status, "processes", json_count(machine.running));
	set(status, "processes_tracked", json_count(machine.tracked));
	set(status, "images", json_count(files->dsos.n));
	set(status, "files_held", json_count(files->n_held));
	set(status, "history_bytes", json_count(history_bytes(&recorder->history)));
}

static const char *store_state_name(const struct archive *archive)
{
	const struct archive_state *state = archive_state(archive);

	if (*state->problem)
		return "failing";
	if (archive_is_slow(archive) || !state->has_reported)
		return "slow";
	return "writing";
}

static json_t *describe_store(const struct archive *archive, uint64_t since_at, uint64_t now_at)
{
	const struct archive_state *state = archive_state(archive);
	json_t *store = json_object();

	set(store, "directory", json_text(state->directory));
	set(store, "state", json_string(store_state_name(archive)));
	set(store, "problem", json_text_or_null(state->problem));
	set(store, "bytes", json_count(state->report.n_bytes));
	set(store, "max_bytes", json_count(state->limits.bytes));
	set(store, "max_age_seconds", json_seconds(state->limits.age_ns));
	set(store, "unwritten_seconds", json_seconds(ns_minus(now_at, MAX(state->stored_until_at, since_at))));
	set(store, "set_aside", json_text_or_null(state->report.set_aside));
	return store;
}

static void set_history(json_t *status, const struct pipeline *pipeline)
{
	const struct history *history = &pipeline->recorder.history;
	const struct timebase *timebase = &history->timebase;
	uint64_t now_at = timebase_at(timebase, pipeline->until_ns), oldest_at = history->begin_at;
	json_t *since = json_null(), *store = json_null();

	/* A recording has no wall time, and no store. */
	if (!pipeline_has_own_time(pipeline)) {
		uint64_t oldest_wall_ns = shifted(oldest_at, timebase->stretches.items[0].wall_offset_s);

		if (pipeline->archive) {
			const struct writer_report *report = &archive_state(pipeline->archive)->report;

			/* On this run's clock, the store may begin before 0. */
			if (report->oldest_wall_ns != 0 && (int64_t)report->oldest_at < (int64_t)oldest_at) {
				oldest_at = report->oldest_at;
				oldest_wall_ns = report->oldest_wall_ns;
			}
			store = describe_store(pipeline->archive, timebase->run.begin_at, now_at);
		}
		since = json_count(oldest_wall_ns / NS_PER_S);
	}
	set(status, "history_seconds", json_seconds((uint64_t)MAX((int64_t)(now_at - oldest_at), 0)));
	set(status, "history_since", since);
	set(status, "store", store);
}

static json_t *describe_problems(void)
{
	json_t *problems = json_array();

	for (enum trouble kind = 0; kind < N_TROUBLES; kind++)
		if (trouble_text(kind))
			json_array_append_new(problems, json_text(trouble_text(kind)));
	return problems;
}

void route_status(const struct route_call *call)
{
	struct pipeline *pipeline = call->pipeline;
	bool is_restricted = call->viewer->is_restricted;
	struct usage_totals usage;
	json_t *status;

	if (!http_read_parameters(call->request, &(struct opt_group){}))
		return;
	pass_run(pipeline);
	usage = requests_read_usage(pipeline->requests);

	status = json_object();
	set(status, "version", json_string(PROFD_VERSION));
	set(status, "pid", json_integer(getpid()));
	set(status, "uptime_seconds", json_seconds(loop_now_ns(pipeline->loop) - pipeline->started_ns));
	set(status, "recording", json_text(pipeline->config->replay));
	set(status, "cgroup", json_text(pipeline->config->cgroup));
	set(status, "events", describe_events(pipeline));
	set(status, "closeups", is_restricted ? json_array() : describe_sessions(pipeline));
	set(status, "is_restricted", json_boolean(is_restricted));
	set(status, "problems", describe_problems());
	set_history(status, pipeline);
	set_counts(status, pipeline);
	pipeline_describe(pipeline, status);
	set(status, "log_lines_dropped", json_count(log_queue_count_dropped()));
	set(status, "cpu_seconds", json_real((double)usage.cpu_ns / NS_PER_S));
	set(status, "memory_bytes", json_count(usage.resident_bytes));
	http_send_json(call->request, HTTP_OK, status);
}

static int set_pid(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a process id", 1, INT32_MAX, target, why);
}

static const char *process_state_name(const struct pipeline *pipeline, enum pid_state state, uint32_t pid)
{
	const struct host *host = pipeline->host;

	if (state == PID_THREAD)
		return "thread";
	if (state == PID_RUNNING)
		return "running";
	if (state == PID_EXITED)
		return "exited";
	if (pipeline->config->cgroup && host->process_exists(host->userdata, pid))
		return "unseen";
	return "unknown";
}

void route_process(const struct route_call *call)
{
	static const struct opt opts[] = { { .name = "pid", .value_name = "N", .set = set_pid }, {} };
	struct pipeline *pipeline = call->pipeline;
	json_t *answer, *exited_ago = json_null();
	const char *state = "hidden";
	struct pid_report report;
	struct complaint problem = {};
	uint64_t pid = 0;

	if (!http_read_parameters(call->request, (struct opt_group[]){ { "", opts, &pid }, {} }))
		return;
	if (pid == 0) {
		http_send_error(call->request, HTTP_BADREQUEST, "Say which process, as in /v1/process?pid=1234.");
		return;
	}
	pass_run(pipeline);
	report = machine_report_pid(pipeline->model.machine, (uint32_t)pid);
	/* Those who may not see it get the same answer whether or not there is such a process. */
	if (viewer_may_see(call->viewer, report.debugger))
		state = process_state_name(pipeline, report.state, (uint32_t)pid);
	else
		report = (struct pid_report){};
	if (report.state == PID_EXITED)
		exited_ago = json_seconds(ns_minus(pipeline->until_ns, report.exit_ns));

	if (report.interpreter)
		(void)interpreter_word_problem(report.interpreter, report.process_pid, &problem);

	answer = json_object();
	set(answer, "state", json_string(state));
	set(answer, "name", json_text_or_null(report.name));
	set(answer, "process", json_count_or_null(report.process_pid));
	set(answer, "exited_seconds_ago", exited_ago);
	/* A URL can have a password. */
	set(answer, "debuginfod", json_text(call->viewer->is_restricted ? NULL : pipeline->config->debuginfod_urls));
	set(answer, "interpreter_problem", json_text_or_null(problem.text));
	http_send_json(call->request, HTTP_OK, answer);
}
