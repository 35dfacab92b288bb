#include "daemon/pipeline/session.h"

#include <inttypes.h>

#include "daemon/capture/perf/event-probe.h"
#include "daemon/capture/perf/perf-threads.h"
#include "daemon/query/selection.h"

#define SESSIONS_MAX 4
#define HISTORY_BYTES_MAX (256 * MIB)

/* At 999 Hz, history's bound would be reached long before a slow file is loaded. */
#define WAITING_BYTES_MAX (128 * MIB)

static void close_counters(struct session *session)
{
	watches_done(&session->watches);
	drain_done(&session->drain);
	/* They go on until they are closed, which comes later. */
	(void)counters_stop_sampling(&session->counters);
	counters_done(&session->counters);
	session->is_sampling = false;
}

void session_free(struct session *session)
{
	if (!session)
		return;
	LIST_REMOVE(session, entry);
	close_counters(session);
	recorder_done(&session->recorder);
	history_done(&session->history);
	free(session);
}

void session_stop(struct session *session)
{
	if (!session->is_sampling)
		return;
	session->end_ns = session->drain.done_ns;
	close_counters(session);
}

static bool is_among(const struct id_list *list, uint32_t id)
{
	return list->n == 0 || id_list_has(list, id);
}

/* Whether what has yet to be read from /proc could change the filter's verdict. */
static bool may_match_later(const struct filter *filter, const struct process *process, const struct task *task)
{
	if (!process || !is_among(&filter->tids, task->tid) ||
	    (!filter->children && !is_among(&filter->pids, task->pid)))
		return false;
	return process->knowledge == KNOWN_SOON || (filter->children && !process->identity->ancestors_complete) ||
	       (filter->has_uid && identity_uid(task->identity, task->uid) == UID_UNKNOWN) ||
	       ((*filter->unit || *filter->cgroup || *filter->container) && !*task_cgroup_path(task));
}

static bool count_if_matching(struct session *session, const struct task *task)
{
	bool matches = selection_judge(&(struct selection){ .filter = &session->filter }, task, true);

	session->n_matched += matches;
	return matches;
}

/* This only spares the work of unwinding the rest of the machine. The query applies the filter again. */
static bool is_wanted(struct session *session, const struct record *record)
{
	struct machine *machine = session->recorder.machine;
	struct process *process = machine_resolve(machine, record);
	struct task task = task_of_sample(
		record, process, cgroups_resolve(machine_cgroups(machine), record->sample.cgroup_id, record->time_ns));

	return count_if_matching(session, &task) || may_match_later(&session->filter, process, &task);
}

/* The recorder drops true idleness, and keeps a sample until it can tell. Such a one is left out of the count. */
static bool is_wanted_without_pid(struct session *session, const struct record *record)
{
	const struct landmarks *landmarks = catalog_landmarks(session->recorder.catalog, record->sample.ip);
	enum landmark_kind kind;
	struct task task;

	if (!landmarks)
		return true;
	kind = activity_of_sample(&record->sample, landmarks).kind;
	if (kind == LANDMARK_NONE)
		return true;
	if (kind == LANDMARK_TASK)
		return is_wanted(session, record);
	task = task_of_interrupt(interrupt_name(kind));
	return count_if_matching(session, &task);
}

static bool is_wanted_record(struct session *session, const struct record *record)
{
	if (record->type != RECORD_SAMPLE)
		return true;
	if (sample_may_be_idle(record))
		return is_wanted_without_pid(session, record);
	return is_wanted(session, record);
}

static void take_record(void *userdata, const struct record *record)
{
	struct session *session = userdata;
	struct record_sink recorder = recorder_sink(&session->recorder);

	if (is_wanted_record(session, record))
		record_sink_put(&recorder, record);
	else
		history_pass_over(&session->history, record);
}

static int start(struct session *session)
{
	const struct sessions *sessions = session->sessions;

	if (watches_add_rings(&session->watches, sessions->base, &session->counters, sessions->host.on_watermark,
			      sessions->host.userdata) < 0 ||
	    drain_init(&session->drain, &session->counters, (struct record_sink){ take_record, session },
		       monotonic_ns) < 0)
		return -ENOMEM;
	session->drain.idle_judge = recorder_idle_judge(&session->recorder);
	history_init(&session->history, session->drain.done_ns, HISTORY_BYTES_MAX);
	session->is_sampling = true;
	return history_start_clock(&session->history, clocks_read()) ?: counters_enable(&session->counters);
}

struct session *sessions_find(const struct sessions *sessions, uint64_t id)
{
	struct session *session;

	LIST_FOREACH(session, &sessions->all, entry)
		if (session->id == id)
			return session;
	return NULL;
}

static int ask_for_counter(struct session *session, unsigned cpu, bool is_twin)
{
	const struct session_host *host = &session->sessions->host;
	struct ring_request request = { .session = session->id, .cpu = cpu, .is_twin = is_twin };

	if (is_twin)
		request.attr = counters_twin_attr(&session->counters, &session->events.all, cpu);
	else
		request.attr = counters_sampler_attr(&session->counters, &session->events.all, cpu);
	if (host->open_ring(host->userdata, &request) < 0)
		return -EBUSY;
	session->n_rings_awaited++;
	return 0;
}

static int ask_for_rings(struct session *session)
{
	struct cpuset cpus = event_cpus(&session->events.all.events[0]);

	CPUSET_FOREACH(cpu, &cpus) {
		int r = ask_for_counter(session, cpu, false);

		if (r < 0)
			return r;
	}
	return 0;
}

/* Takes the descriptor. */
static int adopt(struct session *session, const struct ring_reply *reply, int fd)
{
	struct counters *counters = &session->counters;
	int r;

	/* That CPU has gone offline. */
	if (reply->error == -ENODEV)
		return 0;
	if (reply->error < 0)
		return reply->error;
	/* The kernel drops a descriptor for which we have no room. */
	if (fd < 0)
		return -EMFILE;
	if (reply->is_twin)
		return counters_adopt_twin(counters, &session->events.all, reply->cpu, fd);
	r = counters_adopt(counters, &session->events.all, reply->cpu, fd, counters->settings.ring_size);
	if (r < 0)
		return r;
	return ask_for_counter(session, reply->cpu, true);
}

/* With new counters, since a counter's watermark follows from the size of its ring. */
static int retry_with_smaller_rings(struct session *session)
{
	counters_done(&session->counters);
	session->counters.settings.ring_size /= 2;
	session->ring_error = 0;
	return ask_for_rings(session);
}

void sessions_take_ring(struct sessions *sessions, const struct ring_reply *reply, int fd)
{
	struct session *session = sessions_find(sessions, reply->session);
	int r;

	if (session && session->ring_error == 0)
		session->ring_error = adopt(session, reply, fd);
	else
		perf_close_later(fd);
	if (!session)
		return;
	session->n_rings_awaited--;
	if (session->n_rings_awaited > 0)
		return;

	r = session->ring_error;
	if (r == -EMLINK && session->counters.settings.ring_size > SAMPLE_RING_MIN) {
		r = retry_with_smaller_rings(session);
		if (r == 0)
			return;
	}
	if (r == 0)
		r = start(session);
	session->on_started(session->userdata, r);
}

static int choose_event(const struct event_list *events, const struct filter *filter, uint64_t frequency,
			struct event_spec *ret, struct complaint *why)
{
	uint64_t frequency_max = read_kernel_limit("perf_event_max_sample_rate", UINT64_MAX);
	int index = *filter->event ? event_list_find(events, filter->event) : 0;
	struct cpuset cpus;

	if (index < 0)
		return complain(why, "profd has no event named '%s'. 'profctl status' lists those that it has.",
				filter->event);
	if (frequency > frequency_max)
		return complain(why,
				"The kernel allows at most %" PRIu64
				" Hz. Lower --frequency, or raise kernel.perf_event_max_sample_rate.",
				frequency_max);
	*ret = events->events[index];
	ret->leader = 0;
	ret->period = 0;
	ret->frequency = frequency;
	for (size_t i = 0; filter->has_cpus && i < ret->n_variants; i++)
		cpuset_intersect(&ret->variants[i].cpus, &filter->cpus);
	cpus = event_cpus(ret);
	if (cpuset_count(&cpus) == 0)
		return complain(why, "profd does not sample CPU %s. 'profctl status' lists those that it does.",
				cpuset_format(&filter->cpus).text);
	return 0;
}

static int begin_opening(struct session *session, struct complaint *why)
{
	int r;

	counters_init_like(&session->counters, session->sessions->counters, &session->events.all);
	session->counters.host.map = perf_map_ring;
	session->counters.host.close = perf_close_later;
	r = ask_for_rings(session);
	if (r < 0)
		complaint_set(why, "profd is too busy to open more counters. Try again in a moment.");
	return r;
}

int session_new(struct sessions *sessions, const struct filter *filter, uint64_t frequency, struct session **ret,
		struct complaint *why)
{
	const struct recorder *shared = sessions->recorder;
	struct session *session;
	unsigned n = 0;
	int r;

	LIST_FOREACH(session, &sessions->all, entry)
		n++;
	if (n == SESSIONS_MAX) {
		complaint_set(why, "%u others are recording already, which is the limit. 'profctl status' lists them.",
			      n);
		return -EBUSY;
	}
	session = calloc(1, sizeof(*session));
	if (!session)
		return complain(why, "Out of memory.");
	LIST_INSERT_HEAD(&sessions->all, session, entry);
	session->sessions = sessions;
	session->id = ++sessions->last_id;
	session->filter = *filter;
	session->events.all.n = 1;
	recorder_init(&session->recorder, shared->catalog, shared->machine, shared->memory, &session->history);
	session->recorder.waiting_bytes_max = WAITING_BYTES_MAX;
	r = choose_event(sessions->events, filter, frequency, &session->events.all.events[0], why)
		    ?: begin_opening(session, why);
	if (r < 0)
		session_free(session);
	else
		*ret = session;
	return r;
}

void sessions_pass(struct sessions *sessions, struct clock_reading now, uint64_t until_ns)
{
	struct session *session;

	LIST_FOREACH(session, &sessions->all, entry)
		if (session->is_sampling) {
			timebase_observe(&session->history.timebase, now);
			drain_samples_until(&session->drain, until_ns);
		}
}

void sessions_retry(struct sessions *sessions, uint64_t give_up_ns)
{
	struct session *session;

	LIST_FOREACH(session, &sessions->all, entry)
		recorder_retry(&session->recorder, give_up_ns);
}

uint64_t sessions_oldest_waiting_ns(const struct sessions *sessions)
{
	const struct session *session;
	uint64_t oldest_ns = FOREVER_NS;

	LIST_FOREACH(session, &sessions->all, entry)
		oldest_ns = MIN(oldest_ns, recorder_oldest_waiting_ns(&session->recorder));
	return oldest_ns;
}
