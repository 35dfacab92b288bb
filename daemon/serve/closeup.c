#include "daemon/serve/closeup.h"

#include <inttypes.h>

#include "daemon/capture/event-probe.h"
#include "daemon/helper/perf-threads.h"
#include "daemon/query/selection.h"

#define CLOSEUPS_MAX 4
#define HISTORY_BYTES_MAX (256 * MIB)

/* At 999 Hz, history's bound would be reached long before a slow file is loaded. */
#define WAITING_BYTES_MAX (128 * MIB)

static void close_counters(struct closeup *closeup)
{
	watches_done(&closeup->watches);
	drain_done(&closeup->drain);
	/* They go on until they are closed, which comes later. */
	(void)counters_stop_sampling(&closeup->counters);
	counters_done(&closeup->counters);
	closeup->is_sampling = false;
}

void closeup_free(struct closeup *closeup)
{
	if (!closeup)
		return;
	LIST_REMOVE(closeup, entry);
	close_counters(closeup);
	recorder_done(&closeup->recorder);
	history_done(&closeup->history);
	free(closeup);
}

void closeup_stop(struct closeup *closeup)
{
	if (!closeup->is_sampling)
		return;
	closeup->end_ns = closeup->drain.done_ns;
	close_counters(closeup);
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

static bool count_if_matching(struct closeup *closeup, const struct task *task)
{
	bool matches = selection_judge(&(struct selection){ .filter = &closeup->filter }, task, true);

	closeup->n_matched += matches;
	return matches;
}

/* This only spares the work of unwinding the rest of the machine. The query applies the filter again. */
static bool is_wanted(struct closeup *closeup, const struct record *record)
{
	struct machine *machine = closeup->recorder.machine;
	struct process *process = machine_resolve(machine, record);
	struct task task = task_of_sample(
		record, process, cgroups_resolve(machine_cgroups(machine), record->sample.cgroup_id, record->time_ns));

	return count_if_matching(closeup, &task) || may_match_later(&closeup->filter, process, &task);
}

/* The recorder drops true idleness, and keeps a sample until it can tell. Such a one is left out of the count. */
static bool is_wanted_without_pid(struct closeup *closeup, const struct record *record)
{
	const struct landmarks *landmarks = catalog_landmarks(closeup->recorder.catalog, record->sample.ip);
	enum landmark_kind kind;
	struct task task;

	if (!landmarks)
		return true;
	kind = activity_of_sample(&record->sample, landmarks).kind;
	if (kind == LANDMARK_NONE)
		return true;
	if (kind == LANDMARK_TASK)
		return is_wanted(closeup, record);
	task = task_of_interrupt(interrupt_name(kind));
	return count_if_matching(closeup, &task);
}

static bool is_wanted_record(struct closeup *closeup, const struct record *record)
{
	if (record->type != RECORD_SAMPLE)
		return true;
	if (sample_may_be_idle(record))
		return is_wanted_without_pid(closeup, record);
	return is_wanted(closeup, record);
}

static void take_record(void *userdata, const struct record *record)
{
	struct closeup *closeup = userdata;
	struct record_sink recorder = recorder_sink(&closeup->recorder);

	if (is_wanted_record(closeup, record))
		record_sink_put(&recorder, record);
	else
		history_pass_over(&closeup->history, record);
}

static int start(struct closeup *closeup)
{
	const struct closeups *closeups = closeup->closeups;

	if (watches_add_rings(&closeup->watches, closeups->base, &closeup->counters, closeups->host.on_watermark,
			      closeups->host.userdata) < 0 ||
	    drain_init(&closeup->drain, &closeup->counters, (struct record_sink){ take_record, closeup },
		       monotonic_ns) < 0)
		return -ENOMEM;
	closeup->drain.idle_judge = recorder_idle_judge(&closeup->recorder);
	history_init(&closeup->history, closeup->drain.done_ns, HISTORY_BYTES_MAX);
	closeup->is_sampling = true;
	return history_start_clock(&closeup->history, clocks_read()) ?: counters_enable(&closeup->counters);
}

struct closeup *closeups_find(const struct closeups *closeups, uint64_t id)
{
	struct closeup *closeup;

	LIST_FOREACH(closeup, &closeups->all, entry)
		if (closeup->id == id)
			return closeup;
	return NULL;
}

static int ask_for_counter(struct closeup *closeup, unsigned cpu, bool is_twin)
{
	const struct closeup_host *host = &closeup->closeups->host;
	struct ring_request request = { .closeup = closeup->id, .cpu = cpu, .is_twin = is_twin };

	if (is_twin)
		request.attr = counters_twin_attr(&closeup->counters, &closeup->events.all, cpu);
	else
		request.attr = counters_sampler_attr(&closeup->counters, &closeup->events.all, cpu);
	if (host->open_ring(host->userdata, &request) < 0)
		return -EBUSY;
	closeup->n_rings_awaited++;
	return 0;
}

static int ask_for_rings(struct closeup *closeup)
{
	struct cpuset cpus = event_cpus(&closeup->events.all.events[0]);

	CPUSET_FOREACH(cpu, &cpus) {
		int r = ask_for_counter(closeup, cpu, false);

		if (r < 0)
			return r;
	}
	return 0;
}

/* Takes the descriptor. */
static int adopt(struct closeup *closeup, const struct ring_reply *reply, int fd)
{
	struct counters *counters = &closeup->counters;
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
		return counters_adopt_twin(counters, &closeup->events.all, reply->cpu, fd);
	r = counters_adopt(counters, &closeup->events.all, reply->cpu, fd, counters->settings.ring_size);
	if (r < 0)
		return r;
	return ask_for_counter(closeup, reply->cpu, true);
}

/* With new counters, since a counter's watermark follows from the size of its ring. */
static int retry_with_smaller_rings(struct closeup *closeup)
{
	counters_done(&closeup->counters);
	closeup->counters.settings.ring_size /= 2;
	closeup->ring_error = 0;
	return ask_for_rings(closeup);
}

void closeups_take_ring(struct closeups *closeups, const struct ring_reply *reply, int fd)
{
	struct closeup *closeup = closeups_find(closeups, reply->closeup);
	int r;

	if (closeup && closeup->ring_error == 0)
		closeup->ring_error = adopt(closeup, reply, fd);
	else
		perf_close_later(fd);
	if (!closeup)
		return;
	closeup->n_rings_awaited--;
	if (closeup->n_rings_awaited > 0)
		return;

	r = closeup->ring_error;
	if (r == -EMLINK && closeup->counters.settings.ring_size > SAMPLE_RING_MIN) {
		r = retry_with_smaller_rings(closeup);
		if (r == 0)
			return;
	}
	if (r == 0)
		r = start(closeup);
	closeup->on_started(closeup->userdata, r);
}

static int choose_event(const struct event_list *events, const struct filter *filter, uint64_t frequency,
			struct event *ret, struct complaint *why)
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

static int begin_opening(struct closeup *closeup, struct complaint *why)
{
	int r;

	counters_init_like(&closeup->counters, closeup->closeups->counters, &closeup->events.all);
	closeup->counters.host.map = perf_map_ring;
	closeup->counters.host.close = perf_close_later;
	r = ask_for_rings(closeup);
	if (r < 0)
		complaint_set(why, "profd is too busy to open more counters. Try again in a moment.");
	return r;
}

int closeup_new(struct closeups *closeups, const struct filter *filter, uint64_t frequency, struct closeup **ret,
		struct complaint *why)
{
	const struct recorder *shared = closeups->recorder;
	struct closeup *closeup;
	unsigned n = 0;
	int r;

	LIST_FOREACH(closeup, &closeups->all, entry)
		n++;
	if (n == CLOSEUPS_MAX) {
		complaint_set(why, "%u others are recording already, which is the limit. 'profctl status' lists them.",
			      n);
		return -EBUSY;
	}
	closeup = calloc(1, sizeof(*closeup));
	if (!closeup)
		return complain(why, "Out of memory.");
	LIST_INSERT_HEAD(&closeups->all, closeup, entry);
	closeup->closeups = closeups;
	closeup->id = ++closeups->last_id;
	closeup->filter = *filter;
	closeup->events.all.n = 1;
	recorder_init(&closeup->recorder, shared->catalog, shared->machine, shared->memory, &closeup->history);
	closeup->recorder.waiting_bytes_max = WAITING_BYTES_MAX;
	r = choose_event(closeups->events, filter, frequency, &closeup->events.all.events[0], why)
		    ?: begin_opening(closeup, why);
	if (r < 0)
		closeup_free(closeup);
	else
		*ret = closeup;
	return r;
}

void closeups_pass(struct closeups *closeups, struct clock_reading now, uint64_t until_ns)
{
	struct closeup *closeup;

	LIST_FOREACH(closeup, &closeups->all, entry)
		if (closeup->is_sampling) {
			timebase_observe(&closeup->history.timebase, now);
			drain_samples_until(&closeup->drain, until_ns);
		}
}

void closeups_retry(struct closeups *closeups, uint64_t give_up_ns)
{
	struct closeup *closeup;

	LIST_FOREACH(closeup, &closeups->all, entry)
		recorder_retry(&closeup->recorder, give_up_ns);
}

uint64_t closeups_oldest_waiting_ns(const struct closeups *closeups)
{
	const struct closeup *closeup;
	uint64_t oldest_ns = FOREVER_NS;

	LIST_FOREACH(closeup, &closeups->all, entry)
		oldest_ns = MIN(oldest_ns, recorder_oldest_waiting_ns(&closeup->recorder));
	return oldest_ns;
}
