/* The live source: opens the counters, and drains their rings on a timer and whenever one passes its watermark. */

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/clock.h"
#include "daemon/capture/cgroup-lookup.h"
#include "daemon/capture/drain.h"
#include "daemon/capture/event-probe.h"
#include "daemon/daemon.h"
#include "daemon/owner-feed.h"
#include "daemon/scanner.h"
#include "daemon/unwind/arch.h"

#define BEAT_MAX_NS (100 * NS_PER_MS)
#define BEAT_SPREAD_NS (20 * NS_PER_MS)
#define TIDY_INTERVAL_NS NS_PER_S
#define SWEEP_INTERVAL_NS (10 * NS_PER_S)
#define SAMPLE_WAIT_MAX_NS (5 * NS_PER_S)
#define FIRST_SCAN_MAX_NS (2 * NS_PER_S)
#define GAP_WARNING_INTERVAL_NS (600 * NS_PER_S)

#define KERNEL_CHAIN_MAX 512

#define HISTORY_BYTES_BASE (32 * MIB)
#define HISTORY_BYTES_PER_CPU (2 * MIB)

struct live {
	struct source source;
	struct daemon *daemon;
	struct counters counters;
	struct drain drain;
	struct closeups closeups;
	struct scanner scanner;
	struct owner_feed owners;
	int modules_fd;
	struct event *pass, *beat;
	struct watch_vec watches;
	ino_t cgroup_inode;
	bool has_listed_pids, cgroup_removed;
	uint64_t begin_ns, next_tidy_ns, next_sweep_ns, next_gap_warning_ns, n_gaps_seen;
};

static void live_free(struct source *source)
{
	struct live *live = (struct live *)source;

	VEC_FOREACH(watch, &live->watches)
		event_free(*watch);
	watch_vec_done(&live->watches);
	if (live->beat)
		event_free(live->beat);
	if (live->pass)
		event_free(live->pass);
	scanner_done(&live->scanner);
	owner_feed_done(&live->owners);
	closep(&live->modules_fd);
	drain_done(&live->drain);
	counters_done(&live->counters);
	free(live);
}

static bool is_due(uint64_t *next_ns, uint64_t now_ns, uint64_t interval_ns)
{
	if (now_ns < *next_ns)
		return false;
	*next_ns = now_ns + interval_ns;
	return true;
}

/* Counters stay with the cgroup that they were opened on, even if another takes its name. */
static void check_cgroup_remains(struct live *live)
{
	const char *path = live->daemon->config->cgroup;
	struct stat status;

	if (!path || live->cgroup_removed)
		return;
	live->cgroup_removed = stat(path, &status) < 0 ? errno == ENOENT : status.st_ino != live->cgroup_inode;
	if (live->cgroup_removed)
		log_warning("The cgroup %s has been removed, so nothing more is sampled. Restart profd, and give it a "
			    "cgroup that lasts, such as a slice.",
			    path);
}

static void tidy(struct live *live, uint64_t now_ns)
{
	struct daemon *daemon = live->daemon;
	uint64_t n_gaps = machine_counts(daemon->machine).gaps;

	check_cgroup_remains(live);
	if (is_due(&live->next_sweep_ns, now_ns, SWEEP_INTERVAL_NS)) {
		machine_sweep(daemon->machine, now_ns);
		catalog_look_for_debug_files(daemon->catalog, ns_minus(now_ns, SWEEP_INTERVAL_NS + TIDY_INTERVAL_NS));
	}
	live_memory_expire(&daemon->memory, now_ns);
	machine_expire(daemon->machine, MIN(MIN(now_ns, recorder_oldest_waiting_ns(&daemon->recorder)),
					    closeups_oldest_waiting_ns(&live->closeups)));
	catalog_request_names(daemon->catalog);
	catalog_expire(daemon->catalog, now_ns);
	if (daemon->archive)
		archive_tick(daemon->archive, recorder_oldest_waiting_ns(&daemon->recorder), now_ns);
	history_expire(&daemon->history, ns_minus(now_ns, HISTORY_NS));
	if (TAKE(live->n_gaps_seen, n_gaps) < n_gaps &&
	    is_due(&live->next_gap_warning_ns, now_ns, GAP_WARNING_INTERVAL_NS))
		log_warning("Records of processes and mappings came faster than profd read them, so it is reading "
			    "/proc again. Raise RingSize= if this recurs.");
}

static void announce(struct live *live)
{
	struct daemon *daemon = live->daemon;
	struct cpuset cpus = event_cpus(&daemon->events.events[0]);
	char status[1024];

	snprintf(status, sizeof(status), "Sampling %s on CPU%s %s%s%s%s.", daemon->events.events[0].name,
		 cpuset_count(&cpus) > 1 ? "s" : "", cpuset_format(&cpus).text,
		 daemon->events.n > 1 ? ", and further events" : "", daemon->config->cgroup ? ", in " : "",
		 daemon->config->cgroup ?: "");
	tidy(live, live->drain.done_ns);
	daemon_ready(daemon, status);
}

static bool has_started_up(const struct live *live)
{
	const struct archive *archive = live->daemon->archive;

	return live->has_listed_pids && scanner_is_idle(&live->scanner) &&
	       (!archive || archive_state(archive)->has_reported);
}

static void run_pass(struct source *source)
{
	struct live *live = (struct live *)source;
	struct daemon *daemon = live->daemon;
	struct clock_reading clocks = clocks_read();
	uint64_t now_ns;

	timebase_observe(&daemon->history.timebase, clocks);
	drain_pass(&live->drain);
	now_ns = daemon->served.until_ns = live->drain.done_ns;
	owner_feed_end_pass(&live->owners, daemon->machine, now_ns);
	closeups_pass(&live->closeups, clocks, now_ns);
	machine_settle(daemon->machine, now_ns);
	scanner_apply_answers(&live->scanner, daemon->machine);
	recorder_retry(&daemon->recorder, ns_minus(now_ns, SAMPLE_WAIT_MAX_NS));
	closeups_retry(&live->closeups, ns_minus(now_ns, SAMPLE_WAIT_MAX_NS));

	if (is_due(&live->next_tidy_ns, now_ns, TIDY_INTERVAL_NS))
		tidy(live, now_ns);
	if (!daemon->is_ready && daemon->stopping_ns == 0 &&
	    (has_started_up(live) || now_ns > live->begin_ns + FIRST_SCAN_MAX_NS))
		announce(live);
}

static void on_pass(evutil_socket_t unused, short what, void *userdata)
{
	run_pass(userdata);
}

/* Threads are read on the beat. An even one falls in step with a program's loop, which then seems to stand still. */
static void on_beat(evutil_socket_t unused, short what, void *userdata)
{
	struct live *live = userdata;
	uint64_t now_ns = monotonic_ns();
	struct timeval interval = ns_to_timeval(BEAT_MAX_NS - digest_of(&now_ns, sizeof(now_ns)).low % BEAT_SPREAD_NS);

	live->daemon->memory.beat_ns = now_ns;
	run_pass(&live->source);
	event_add(live->beat, &interval);
}

static void on_progress(struct source *source)
{
	struct live *live = (struct live *)source;

	closeups_retry(&live->closeups, 0);
	if (!live->daemon->is_ready && has_started_up(live))
		event_active(live->pass, 0, 0);
}

static void stop_sampling(struct source *source)
{
	(void)counters_stop_sampling(&((struct live *)source)->counters);
}

/* Many rings can wake at once, and one pass serves them all. */
static void on_watermark(evutil_socket_t fd, short what, void *userdata)
{
	event_active(((struct live *)userdata)->pass, 0, 0);
}

/* The samples from before the change are still of the old modules. */
static void on_module_notice(evutil_socket_t fd, short what, void *userdata)
{
	struct live *live = userdata;

	if (!notices_read_modules(fd))
		return;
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

		cgroups_name(machine_cgroups(machine), id, cursor_string(&body), live->drain.done_ns);
	} else if (message->type == MESSAGE_OPEN_RING) {
		struct ring_reply reply;

		cursor_copy(&body, &reply, sizeof(reply));
		closeups_take_ring(&live->closeups, &reply, TAKE_FD(message->fd));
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

static void describe(struct source *source, json_t *status)
{
	struct live *live = (struct live *)source;

	check_cgroup_remains(live);
	json_object_set_new(status, "cgroup_removed", json_boolean(live->cgroup_removed));
	json_object_set_new(status, "records_lost", json_integer((json_int_t)live->drain.n_sideband_lost));
	json_object_set_new(status, "records_malformed", json_integer((json_int_t)live->drain.n_malformed));
	json_object_set_new(status, "ring_bytes", json_integer((json_int_t)counters_ring_bytes(&live->counters)));
}

/* Returns an exit status. */
static int parse_events(const struct config *config, const struct event_context *context, struct event_list *events)
{
	struct complaint why;

	if (config->events.n == 0)
		return event_list_parse(events, "cpu-clock", context, &why) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	VEC_FOREACH(setting, &config->events) {
		if (event_list_parse(events, setting->spec, context, &why) == 0)
			continue;
		if (setting->line == 0) {
			log_error("--event: %s", why.text);
			return EXIT_USAGE;
		}
		log_error("%s:%u: %s", config->file, setting->line, why.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static int check_cgroup(struct live *live, const char *path)
{
	struct statfs filesystem;
	struct stat status;

	if (statfs(path, &filesystem) < 0 || stat(path, &status) < 0)
		return log_error_errno(errno,
				       "Cannot use the cgroup %s: %m. Give an existing directory, such as "
				       "/sys/fs/cgroup/system.slice.",
				       path);
	if (filesystem.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode))
		return log_error_errno(
			EINVAL, "%s is not a cgroup v2 directory. 'findmnt -t cgroup2' shows where those are.", path);
	live->cgroup_inode = status.st_ino;
	return 0;
}

static int open_counter(void *userdata, const struct perf_event_attr *attr, unsigned cpu, int group_fd)
{
	struct daemon *daemon = userdata;

	return helpers_open_counter(daemon->helpers, attr, cpu, group_fd,
				    attr->ksymbol ? NULL : daemon->config->cgroup);
}

static int open_ring(void *userdata, const struct ring_request *request)
{
	struct daemon *daemon = ((struct live *)userdata)->daemon;

	return helpers_open_ring(daemon->helpers, request, daemon->config->cgroup);
}

static void release_rings(void *userdata, uint32_t closeup)
{
	(void)helpers_release_rings(((struct live *)userdata)->daemon->helpers, closeup);
}

static int open_counters(struct live *live, const struct event_context *context)
{
	struct daemon *daemon = live->daemon;
	struct counter_settings settings = {
		.stack_size = (uint32_t)daemon->config->stack_size,
		.ring_size = daemon->config->ring_size,
		.registers_mask = arch_registers_mask(),
		.with_cgroups = cgroup_ids_are_usable(),
		.is_for_one_cgroup = daemon->config->cgroup,
		.max_stack = (uint16_t)MIN(read_kernel_limit("perf_event_max_stack", 0), KERNEL_CHAIN_MAX),
		.max_frequency = read_kernel_limit("perf_event_max_sample_rate", UINT64_MAX),
	};

	return counters_open(&live->counters, perf_host_real(open_counter, daemon), &daemon->events, context, settings);
}

static int watch(struct live *live, int fd, event_callback_fn on_readable)
{
	struct event *event;

	if (watch_vec_reserve(&live->watches, 1) < 0 ||
	    !(event = event_new(live->daemon->base, fd, EV_READ | EV_PERSIST, on_readable, live)))
		return -ENOMEM;
	watch_vec_push(&live->watches, event);
	return event_add(event, NULL) < 0 ? -ENOMEM : 0;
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
	VEC_FOREACH(cpu, &live->counters.cpus)
		r = r ?: watch(live, cpu->sideband_fd, on_watermark) ?: cpu->counters.n > 0 ? watch(live, cpu->counters.items[0].fd, on_watermark) : 0;
	live->modules_fd = notices_open_modules();
	if (live->modules_fd < 0)
		log_message(LOG_NOTICE, live->modules_fd,
			    "Cannot follow kernel modules: %m. Restart profd after loading one.");
	else
		r = r ?: watch(live, live->modules_fd, on_module_notice);
	owner_feed_init(&live->owners, recorder_sink(&daemon->recorder));
	host.hears_of_owners = live->owners.fd >= 0;
	if (r < 0 || !live->pass || !live->beat ||
	    drain_init(&live->drain, &live->counters, owner_feed_sink(&live->owners), monotonic_ns) < 0)
		return log_oom();

	live->begin_ns = live->drain.done_ns;
	r = counters_enable(&live->counters);
	if (r < 0)
		return log_error_errno(r, "Cannot start the counters: %m");
	r = daemon_create_model(
		daemon, (struct model_settings){
				.host = &host,
				.begin_ns = live->begin_ns,
				.history_bytes = HISTORY_BYTES_BASE + HISTORY_BYTES_PER_CPU * live->counters.cpus.n,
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
	const struct config *config = daemon->config;
	struct event_context context;
	int r;

	if (!live) {
		log_oom();
		return EXIT_FAILURE;
	}
	*live = (struct live){
		.source = { .catch_up = run_pass,
			    .progress = on_progress,
			    .stop_sampling = stop_sampling,
			    .process_answer = on_process_answer,
			    .describe = describe,
			    .free = live_free },
		.daemon = daemon,
		.closeups = { .base = daemon->base,
			      .host = { open_ring, release_rings, on_watermark, live },
			      .events = &daemon->events,
			      .counters = &live->counters,
			      .recorder = &daemon->recorder },
		.owners.fd = -1,
		.modules_fd = -1,
	};
	daemon->source = &live->source;
	daemon->served.closeups = &live->closeups;

	r = event_context_init(&context, "/sys", config->frequency);
	if (r < 0) {
		log_error_errno(r, "Cannot read the list of online CPUs: %m. Mount sysfs on /sys.");
		return EXIT_FAILURE;
	}
	r = parse_events(config, &context, &daemon->events);
	if (r != EXIT_SUCCESS)
		return r;
	r = (config->cgroup ? check_cgroup(live, config->cgroup) : 0) ?: daemon_prepare(daemon) ?: open_counters(live, &context) ?: start_sampling(live);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
