/* The live source: drains the rings on a beat and whenever one is filling up, and does the periodic chores. */

#include "common/clock.h"
#include "daemon/capture/perf/multiplexing.h"
#include "daemon/capture/perf/turns.h"
#include "daemon/capture/proc/pid-namespace.h"
#include "daemon/pipeline/budget.h"
#include "daemon/pipeline/owner-feed.h"
#include "daemon/pipeline/scanner.h"
#include "daemon/service.h"

#define BEAT_NS (90 * NS_PER_MS) /* with the pass itself, a new process is seen within 100 ms */
#define IDLE_DELAY_NS (20 * NS_PER_MS)
#define TIDY_INTERVAL_NS NS_PER_S
#define NAMING_INTERVAL_MAX_NS (6 * NS_PER_S)
#define SWEEP_INTERVAL_NS (10 * NS_PER_S)
#define SAMPLE_WAIT_MAX_NS (5 * NS_PER_S)
#define FIRST_SCAN_MAX_NS (150 * NS_PER_MS)
#define FIRST_REPORT_MAX_NS (2 * NS_PER_S)
#define FIRST_MULTIPLEXING_CHECK_NS (500 * NS_PER_MS)
#define GAP_WARNING_INTERVAL_NS (600 * NS_PER_S)

/* A session is not stored, so its samples hold up no batch, and can wait as long as `profctl record` does. */
#define SESSION_WAIT_MAX_NS (60 * NS_PER_S)

/* A machine is quiet with so few samples for each beat. */
#define QUIET_SAMPLES_MAX 1

/* After so long without a side-band record no file is left to let go, and the chores can be later. A resume must still
 * be noticed within 2 s. */
#define DEEP_IDLE_AFTER_NS (10 * NS_PER_S)
#define DEEP_IDLE_DELAY_NS (800 * NS_PER_MS)

struct status_line {
	char text[1024];
};

struct live {
	struct source source;
	struct daemon *daemon;
	struct sampling sampling;
	struct budget budget;
	struct multiplexing multiplexing;
	uint64_t next_multiplexing_ns;
	struct sessions sessions;
	struct scanner scanner;
	struct owner_feed owners;
	int devices_fd;
	struct event *pass, *beat, *turn;
	struct watch_vec watches;
	struct status_line told;
	bool has_listed_pids;
	uint64_t n_sideband_at_beat, n_samples_at_beat, beat_ns, awake_ns;
	uint64_t begin_ns, next_tidy_ns, next_naming_ns, next_sweep_ns, next_gap_warning_ns, n_gaps_seen,
		n_throttled_seen;
};

static void live_free(struct source *source)
{
	struct live *live = (struct live *)source;

	watches_done(&live->watches);
	if (live->beat)
		event_free(live->beat);
	if (live->turn)
		event_free(live->turn);
	if (live->pass)
		event_free(live->pass);
	scanner_done(&live->scanner);
	owner_feed_done(&live->owners);
	closep(&live->devices_fd);
	sampling_done(&live->sampling);
	free(live);
}

static bool is_due(uint64_t *next_ns, uint64_t now_ns, uint64_t interval_ns)
{
	if (now_ns < *next_ns)
		return false;
	*next_ns = now_ns + interval_ns;
	return true;
}

static void sweep(struct live *live, uint64_t now_ns)
{
	struct daemon *daemon = live->daemon;

	machine_sweep(daemon->machine, now_ns);
	catalog_look_for_debug_files(daemon->catalog, ns_minus(now_ns, SWEEP_INTERVAL_NS + TIDY_INTERVAL_NS));
	budget_check_memory(&live->budget, now_ns);
}

static void check_counters(struct live *live, bool is_sweep)
{
	const struct sampler *sampler = live->sampling.sampler;
	uint64_t n_throttled = live->daemon->history.totals.throttled;
	bool is_throttled = TAKE(live->n_throttled_seen, n_throttled) < n_throttled;

	sampling_check(&live->sampling);
	if (!live->sampling.renewal && (((is_sweep || live->devices_fd < 0) && sampler_has_other_cpus(sampler)) ||
					((is_sweep || is_throttled) && sampler_has_other_rate_limit(sampler))))
		sampling_renew(&live->sampling, false);
}

/* A CPU that has gone offline would look like one whose PMU is full, until its counters are renewed. */
static void check_multiplexing(struct live *live, uint64_t now_ns)
{
	struct sampler *sampler = live->sampling.sampler;

	if (live->sampling.renewal || live->sampling.wants_renewal)
		return;
	if (is_due(&live->next_multiplexing_ns, now_ns, SWEEP_INTERVAL_NS))
		multiplexing_check(&live->multiplexing, &sampler->counters, &sampler->events);
}

/* Each job has its price, so names are fetched only in time for a batch. A question fetches its own. */
static bool is_time_for_names(struct live *live, uint64_t now_ns)
{
	const struct archive *archive = live->daemon->archive;

	if (archive && archive_batch_is_near(archive))
		live->next_naming_ns = 0;
	return is_due(&live->next_naming_ns, now_ns, NAMING_INTERVAL_MAX_NS);
}

static uint64_t oldest_unresolved_ns(const struct live *live, uint64_t now_ns)
{
	return MIN(MIN(now_ns, recorder_oldest_waiting_ns(&live->daemon->recorder)),
		   sessions_oldest_waiting_ns(&live->sessions));
}

static void tidy(struct live *live, uint64_t now_ns)
{
	struct daemon *daemon = live->daemon;
	uint64_t n_gaps = machine_counts(daemon->machine).gaps;
	bool is_sweep = is_due(&live->next_sweep_ns, now_ns, SWEEP_INTERVAL_NS);

	check_counters(live, is_sweep);
	check_multiplexing(live, now_ns);
	budget_check_cpu(&live->budget, now_ns);
	if (is_sweep)
		sweep(live, now_ns);
	live_memory_expire(&daemon->memory, now_ns);
	machine_expire(daemon->machine, oldest_unresolved_ns(live, now_ns));
	catalog_expire(daemon->catalog, now_ns);
	if (daemon->archive)
		archive_tick(daemon->archive, recorder_oldest_waiting_ns(&daemon->recorder), now_ns);
	if (is_time_for_names(live, now_ns))
		catalog_request_names(daemon->catalog);
	catalog_request_module_names(daemon->catalog);
	history_expire(&daemon->history, ns_minus(now_ns, HISTORY_NS));
	if (TAKE(live->n_gaps_seen, n_gaps) < n_gaps &&
	    is_due(&live->next_gap_warning_ns, now_ns, GAP_WARNING_INTERVAL_NS))
		log_warning("Records of processes and mappings came faster than profd read them, so it is reading "
			    "/proc again. Raise RingSize= if this recurs.");
}

static struct status_line status_line_of(const struct live *live)
{
	const struct sampler *sampler = live->sampling.sampler;
	const char *cgroup = sampler->port.cgroup;
	struct cpuset cpus = event_cpus(&sampler->events.events[0]);
	unsigned slowdown = sampler->counters.settings.slowdown;
	struct status_line line;
	char lowered[64] = "";

	if (slowdown > 0)
		snprintf(lowered, sizeof(lowered), ", at 1/%u of the rate to keep within CPUBudget=", 1U << slowdown);
	snprintf(line.text, sizeof(line.text), "Sampling %s on CPU%s %s%s%s%s%s.", sampler->events.events[0].name,
		 cpuset_count(&cpus) > 1 ? "s" : "", cpuset_format(&cpus).text,
		 sampler->events.n > 1 ? ", and further events" : "", cgroup ? ", in " : "", cgroup ?: "", lowered);
	return line;
}

static void announce(struct live *live)
{
	tidy(live, live->sampling.drain.done_ns);
	live->told = status_line_of(live);
	daemon_ready(live->daemon, live->told.text);
}

static bool has_started_up(const struct live *live)
{
	const struct archive *archive = live->daemon->archive;

	/* A process that is sampled meanwhile goes to the front of the scan. */
	return live->has_listed_pids &&
	       (scanner_is_idle(&live->scanner) || monotonic_ns() > live->begin_ns + FIRST_SCAN_MAX_NS) &&
	       (!archive || archive_state(archive)->has_reported);
}

static void run_pass(struct source *source)
{
	struct live *live = (struct live *)source;
	struct daemon *daemon = live->daemon;
	struct clock_reading clocks = clocks_read();
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), suspended_ns = daemon->history.timebase.suspended_ns,
		 now_ns;

	timebase_observe(&daemon->history.timebase, clocks);
	if (daemon->history.timebase.suspended_ns != suspended_ns)
		sampling_renew(&live->sampling, true);
	drain_pass(&live->sampling.drain);
	now_ns = daemon->served.until_ns = live->sampling.drain.done_ns;
	owner_feed_end_pass(&live->owners, daemon->machine, now_ns);
	sessions_pass(&live->sessions, clocks, now_ns);
	machine_settle(daemon->machine, now_ns);
	scanner_apply_answers(&live->scanner, daemon->machine);
	recorder_retry(&daemon->recorder, ns_minus(now_ns, SAMPLE_WAIT_MAX_NS));
	sessions_retry(&live->sessions, ns_minus(now_ns, SESSION_WAIT_MAX_NS));

	if (is_due(&live->next_tidy_ns, now_ns, TIDY_INTERVAL_NS))
		tidy(live, now_ns);
	else if (machine_is_in_storm(daemon->machine))
		machine_forget_ended(daemon->machine, oldest_unresolved_ns(live, now_ns));
	if (!daemon->is_ready && daemon->stopping_ns == 0 &&
	    (has_started_up(live) || now_ns > live->begin_ns + FIRST_REPORT_MAX_NS))
		announce(live);
	daemon->recording_cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
}

static void on_pass(evutil_socket_t unused, short what, void *userdata)
{
	run_pass(userdata);
}

static void await_beat(struct live *live)
{
	uint64_t now_ns = monotonic_ns();
	uint64_t delay_ns = now_ns > live->awake_ns + DEEP_IDLE_AFTER_NS ? DEEP_IDLE_DELAY_NS : IDLE_DELAY_NS;
	struct timeval interval = ns_to_timeval(BEAT_NS);

	if (idle_backoff_is_on(&live->sampling.idle_backoff))
		interval = ns_to_timeval(ns_minus(live->next_tidy_ns, now_ns) + delay_ns);
	event_add(live->beat, &interval);
}

static bool has_been_quiet(struct live *live, uint64_t span_ns)
{
	const struct daemon *daemon = live->daemon;
	uint64_t n_sideband = live->sampling.drain.n_sideband, n_samples = daemon->history.totals.samples;

	n_sideband -= TAKE(live->n_sideband_at_beat, n_sideband);
	n_samples -= TAKE(live->n_samples_at_beat, n_samples);
	return n_sideband == 0 && n_samples <= QUIET_SAMPLES_MAX * MAX(span_ns / BEAT_NS, 1) && daemon->is_ready &&
	       daemon->recorder.n_waiting == 0 && LIST_EMPTY(&live->sessions.all) && scanner_is_idle(&live->scanner);
}

static void on_beat(evutil_socket_t unused, short what, void *userdata)
{
	struct live *live = userdata;
	uint64_t now_ns = monotonic_ns(), span_ns = now_ns - live->beat_ns;

	live->beat_ns = now_ns;
	run_pass(&live->source);
	if (!has_been_quiet(live, span_ns) ||
	    !idle_backoff_begin(&live->sampling.idle_backoff, &live->sampling.sampler->counters)) {
		idle_backoff_end(&live->sampling.idle_backoff);
		live->awake_ns = now_ns;
	}
	await_beat(live);
}

static void wake(struct live *live)
{
	idle_backoff_end(&live->sampling.idle_backoff);
	event_active(live->beat, 0, 0);
}

/* It has a timer of its own, since the moments of the beat depend on what the sampled programs do. */
static void on_turn(evutil_socket_t unused, short what, void *userdata)
{
	struct live *live = userdata;
	uint64_t now_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t next_ns = turns_take(&live->sampling.sampler->counters, now_ns);
	struct session *session;

	LIST_FOREACH(session, &live->sessions.all, entry) {
		uint64_t session_next_ns = session->is_sampling ? turns_take(&session->counters, now_ns) : FOREVER_NS;

		next_ns = MIN(next_ns, session_next_ns);
	}
	if (next_ns != FOREVER_NS) {
		struct timeval delay = ns_to_timeval(ns_minus(next_ns, now_ns));

		event_add(live->turn, &delay);
	}
	live->daemon->recording_cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
}

static void on_progress(struct source *source)
{
	struct live *live = (struct live *)source;

	sessions_retry(&live->sessions, 0);
	if (!live->daemon->is_ready && has_started_up(live))
		event_active(live->pass, 0, 0);
}

static void stop_sampling(struct source *source)
{
	sampling_stop(&((struct live *)source)->sampling);
}

static uint64_t reload(struct source *source)
{
	return sampling_reload(&((struct live *)source)->sampling);
}

static void pass_at_once(void *userdata)
{
	run_pass(userdata);
}

static void point_at_sampler(struct live *live)
{
	const struct sampler *sampler = live->sampling.sampler;

	live->daemon->served.events = live->sessions.events = &sampler->events;
	live->sessions.counters = &sampler->counters;
	live->next_multiplexing_ns = live->sampling.drain.done_ns + FIRST_MULTIPLEXING_CHECK_NS;
	event_active(live->turn, 0, 0);
}

/* A gap of no length has every process read again. */
static void rebuild_model(struct live *live)
{
	struct daemon *daemon = live->daemon;
	uint64_t now_ns = live->sampling.drain.done_ns, n_gaps = machine_counts(daemon->machine).gaps;

	machine_apply(daemon->machine, &(struct record){ .type = RECORD_GAP, .time_ns = now_ns, .gap_end_ns = now_ns });
	live->n_gaps_seen += machine_counts(daemon->machine).gaps - n_gaps;
	(void)helpers_list_pids(daemon->helpers, daemon->config->cgroup);
}

static void on_sampler_changed(void *userdata, bool is_reload, bool has_missed_records)
{
	struct live *live = userdata;
	struct status_line line = status_line_of(live);

	point_at_sampler(live);
	wake(live);
	timebase_change_events(&live->daemon->history.timebase, live->daemon->events.absent);
	if (is_reload) {
		budget_start_over(&live->budget);
		live->multiplexing = (struct multiplexing){};
	}
	if (has_missed_records)
		rebuild_model(live);
	if (!live->daemon->is_ready || streq(line.text, live->told.text))
		return;
	live->told = line;
	log_info("%s", line.text);
	service_notify_status(line.text);
}

/* Many rings can wake at once, and one pass serves them all. */
static void on_watermark(evutil_socket_t fd, short what, void *userdata)
{
	event_active(((struct live *)userdata)->pass, 0, 0);
}

static void on_bell(evutil_socket_t fd, short what, void *userdata)
{
	struct live *live = userdata;

	if (fd == live->sampling.idle_backoff.bells_fd || idle_backoff_is_on(&live->sampling.idle_backoff))
		wake(live);
	else
		on_watermark(fd, what, live);
}

static void on_device_notice(evutil_socket_t fd, short what, void *userdata)
{
	struct device_changes changes = notices_read_devices(fd);
	struct live *live = userdata;

	if (changes.cpu_offline || changes.cpu_online)
		sampling_renew(&live->sampling, changes.cpu_online);
	if (!changes.modules)
		return;
	/* The samples from before the change are still of the old modules. */
	run_pass(&live->source);
	catalog_forget_modules(live->daemon->catalog);
}

static void on_process_answer(struct source *source, struct message *message)
{
	struct live *live = (struct live *)source;
	struct machine *machine = live->daemon->machine;
	struct cursor body = message_cursor(message);

	if (message->type == MESSAGE_LOOK_UP_CGROUP) {
		uint64_t id = cursor_u64(&body);

		cgroups_name(machine_cgroups(machine), id, cursor_string(&body), live->sampling.drain.done_ns);
	} else if (message->type == MESSAGE_OPEN_RING) {
		struct ring_reply reply;

		cursor_copy(&body, &reply, sizeof(reply));
		sessions_take_ring(&live->sessions, &reply, TAKE_FD(message->fd));
		event_active(live->turn, 0, 0);
		wake(live);
	} else if (message->type == MESSAGE_LIST_BPF) {
		catalog_add_earlier_kernel_code(live->daemon->catalog, body);
	} else if (message->type == MESSAGE_LIST_PIDS) {
		while (body.left > 0)
			machine_discover(machine, cursor_u32(&body));
		live->has_listed_pids = true;
		event_active(live->pass, 0, 0);
	} else if (scanner_keep_answer(&live->scanner, message)) {
		event_active(live->pass, 0, 0);
	}
}

static json_t *describe_multiplexing(const struct live *live)
{
	const struct event_list *events = &live->sampling.sampler->events;
	json_t *list = json_array();

	for (size_t i = 0; i < events->n; i++)
		if (live->multiplexing.events[i].is_multiplexed)
			json_array_append_new(list,
					      json_pack("{s:s, s:f}", "event", events->events[i].name, "running_share",
							live->multiplexing.events[i].running_share));
	return list;
}

static void describe(struct source *source, json_t *status)
{
	struct live *live = (struct live *)source;

	json_object_set_new(status, "cgroup_removed",
			    json_boolean(sampler_cgroup_fate(live->sampling.sampler) == CGROUP_REMOVED));
	json_object_set_new(status, "records_lost", json_integer((json_int_t)live->sampling.drain.n_sideband_lost));
	json_object_set_new(status, "records_malformed", json_integer((json_int_t)live->sampling.drain.n_malformed));
	json_object_set_new(status, "ring_bytes",
			    json_integer((json_int_t)counters_ring_bytes(&live->sampling.sampler->counters)));
	json_object_set_new(status, "multiplexed", describe_multiplexing(live));
	budget_describe(&live->budget, status);
}

static int open_ring(void *userdata, const struct ring_request *request)
{
	struct daemon *daemon = ((struct live *)userdata)->daemon;

	return helpers_open_ring(daemon->helpers, request, daemon->config->cgroup);
}

/* Counters first and /proc second, so that no process falls between the two. */
static int start_sampling(struct live *live)
{
	struct daemon *daemon = live->daemon;
	struct machine_host host = scanner_host(&live->scanner);
	int r = 0;

	live->scanner.helpers = daemon->helpers;
	live->pass = evtimer_new(daemon->base, on_pass, live);
	live->beat = evtimer_new(daemon->base, on_beat, live);
	live->turn = evtimer_new(daemon->base, on_turn, live);
	live->devices_fd = notices_open_devices();
	if (live->devices_fd < 0)
		log_message(LOG_NOTICE, live->devices_fd,
			    "Cannot follow kernel modules: %m. Restart profd after loading one.");
	else
		r = watches_add(&live->watches, daemon->base, live->devices_fd, on_device_notice, live);
	owner_feed_init(&live->owners, recorder_sink(&daemon->recorder));
	host.hears_of_owners = live->owners.fd >= 0;
	if (r < 0 || !live->pass || !live->beat || !live->turn)
		return log_oom();

	r = sampling_start(&live->sampling, owner_feed_sink(&live->owners));
	if (r < 0)
		return r;
	point_at_sampler(live);
	live->begin_ns = live->sampling.drain.done_ns;
	r = daemon_create_model(daemon, (struct model_settings){
						.host = &host,
						.begin_ns = live->begin_ns,
						.history_bytes = budget_history_bytes(&live->budget),
					});
	if (r < 0)
		return r;
	daemon->memory = (struct live_memory){ .read = helpers_read_memory, .userdata = daemon->helpers };
	event_active(live->beat, 0, 0);
	r = helpers_list_bpf(daemon->helpers) ?: helpers_list_pids(daemon->helpers, daemon->config->cgroup);
	return r < 0 ? log_error_errno(r, "Cannot reach the opener process: %m") : 0;
}

int live_start(struct daemon *daemon)
{
	struct live *live = malloc(sizeof(*live));

	if (!live) {
		log_oom();
		return EXIT_FAILURE;
	}
	*live = (struct live){
		.source = { .catch_up = run_pass,
			    .progress = on_progress,
			    .stop_sampling = stop_sampling,
			    .reload = reload,
			    .process_answer = on_process_answer,
			    .describe = describe,
			    .free = live_free },
		.daemon = daemon,
		.sessions = { .base = daemon->base,
			      .host = { open_ring, on_watermark, live },
			      .recorder = &daemon->recorder },
		.sampling = { daemon, { on_bell, pass_at_once, on_sampler_changed, live } },
		.budget = { &live->sampling },
		.owners.fd = -1,
		.devices_fd = -1,
	};
	daemon->source = &live->source;
	daemon->served.sessions = &live->sessions;

	if (pid_namespace_check() < 0 || daemon_prepare(daemon) < 0)
		return EXIT_FAILURE;
	return sampling_open(&live->sampling) ?: start_sampling(live) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
