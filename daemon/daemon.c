#include "daemon/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/socket-path.h"
#include "daemon/capture/perf/perf-threads.h"
#include "daemon/roles/confine.h"
#include "daemon/roles/log-queue.h"
#include "daemon/roles/trouble.h"
#include "daemon/service.h"

#define HELD_FILES_MAX 2048

/* At a stop, for the last samples' names and then for the disk. */
#define STOP_NAMES_NS (3 * NS_PER_S)
#define STOP_STORE_NS (30 * NS_PER_S)
#define STOP_POLL_NS (2 * NS_PER_MS)

static void on_stopping(evutil_socket_t unused, short what, void *userdata)
{
	struct daemon *daemon = userdata;
	struct recorder *recorder = &daemon->recorder;
	uint64_t waited_ns = monotonic_ns() - daemon->stopping_ns;
	struct timeval delay = ns_to_timeval(STOP_POLL_NS);

	if (!daemon->is_storing_the_rest) {
		daemon->source->catch_up(daemon->source);
		catalog_request_names(daemon->catalog);
		daemon->is_storing_the_rest = recorder->n_waiting + recorder_names_pending(recorder) == 0 ||
					      waited_ns > STOP_NAMES_NS || daemon->exit_status != EXIT_SUCCESS;
		if (daemon->is_storing_the_rest) {
			recorder_retry(recorder, FOREVER_NS);
			archive_finish(daemon->archive, daemon->served.until_ns);
		}
	}
	if (waited_ns > STOP_STORE_NS)
		log_warning("The disk has not responded, so the last samples may not be stored.");
	if (archive_has_finished(daemon->archive) || waited_ns > STOP_STORE_NS)
		event_base_loopbreak(daemon->base);
	else
		event_add(daemon->stopping, &delay);
}

static void stop(struct daemon *daemon, int exit_status)
{
	daemon->exit_status = daemon->exit_status ?: exit_status;
	if (daemon->stopping_ns != 0)
		return;
	daemon->stopping_ns = monotonic_ns();
	service_notify_stopping();
	if (!daemon->archive) {
		event_base_loopbreak(daemon->base);
		return;
	}
	daemon->source->stop_sampling(daemon->source);
	catalog_look_for_jit_names(daemon->catalog);
	event_active(daemon->stopping, 0, 0);
}

static void on_signal(evutil_socket_t number, short what, void *userdata)
{
	struct daemon *daemon = userdata;

	if (number == SIGHUP && daemon->source->reload) {
		daemon->source->reload(daemon->source);
		return;
	}
	/* One that follows at once is only the same again, from sudo for instance. */
	if (daemon->stopping_ns != 0 && monotonic_ns() > daemon->stopping_ns + STOP_NAMES_NS)
		event_base_loopbreak(daemon->base);
	stop(daemon, EXIT_SUCCESS);
}

static void on_opener_lost(void *userdata)
{
	if (((struct daemon *)userdata)->exit_status != EXIT_SUCCESS)
		return;
	log_error("The opener process has died, and only a new start can regain its privileges. Start profd again.");
	stop(userdata, EXIT_FAILURE);
}

/* Known programs are still sampled well, so only a service that will be started again gives up. */
static void on_opener_silent(void *userdata, unsigned silent_s)
{
	struct daemon *daemon = userdata;
	uint64_t watchdog_ns = service_watchdog_ns();

	if (watchdog_ns == 0 || silent_s * NS_PER_S < 2 * watchdog_ns || daemon->stopping_ns != 0)
		return;
	log_error("The opener process has not answered for %u s. profd fails, so that it is started again.", silent_s);
	stop(daemon, EXIT_FAILURE);
}

static void on_retry(evutil_socket_t unused, short what, void *userdata)
{
	struct daemon *daemon = userdata;
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	recorder_retry(&daemon->recorder, 0);
	catalog_request_first_names(daemon->catalog);
	if (daemon->source->progress)
		daemon->source->progress(daemon->source);
	daemon->recording_cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
}

/* Answers come in bursts, which one retry serves. */
static void on_progress(void *userdata)
{
	event_active(((struct daemon *)userdata)->retry, 0, 0);
}

static void on_process_answer(void *userdata, struct message *message)
{
	struct source *source = ((struct daemon *)userdata)->source;

	if (source->process_answer)
		source->process_answer(source, message);
}

static void catch_up(void *userdata)
{
	struct source *source = ((struct daemon *)userdata)->source;

	if (source->catch_up)
		source->catch_up(source);
}

static uint64_t reload(void *userdata)
{
	struct source *source = ((struct daemon *)userdata)->source;

	return source->reload(source);
}

static void describe(void *userdata, json_t *status)
{
	struct daemon *daemon = userdata;
	struct usage_totals usage = helpers_usage(daemon->helpers, archive_writer_pid(daemon->archive));

	daemon->source->describe(daemon->source, status);
	json_object_set_new(status, "log_lines_dropped", json_integer((json_int_t)log_queue_count_dropped()));
	json_object_set_new(status, "cpu_seconds", json_real((double)usage.cpu_ns / NS_PER_S));
	json_object_set_new(status, "memory_bytes", json_integer((json_int_t)usage.resident_bytes));
}

/* Counters for each event and CPU soon exceed the usual soft limit. */
static size_t raise_descriptor_limit(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}

void daemon_raise_limits(void)
{
	raise_descriptor_limit();
	/* So that the loop can map more rings after it has given up its capabilities. */
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
}

static char *choose_socket_path(const struct config *config)
{
	const char *from_environment = getenv("PROFD_SOCKET");
	char *path;

	if (config->socket || !config->replay)
		return strdup(config->socket ?: DEFAULT_SOCKET_PATH);
	if (from_environment && *from_environment && !streq(from_environment, DEFAULT_SOCKET_PATH))
		return strdup(from_environment);
	return asprintf(&path, "%s/profd-replay-%d.sock", getenv("XDG_RUNTIME_DIR") ?: "/tmp", getpid()) < 0 ? NULL
													     : path;
}

static int start_threads(const struct config *config)
{
	int r = log_queue_start();

	if (r < 0)
		return r;
	r = service_start();
	if (r < 0 || config->replay)
		return r;
	return perf_threads_start();
}

int daemon_prepare(struct daemon *daemon)
{
	int r;

	daemon->socket_path = choose_socket_path(daemon->config);
	if (!daemon->socket_path)
		return log_oom();
	r = server_new(daemon->base,
		       (struct server_settings){ daemon->socket_path, service_take_socket(), daemon->config->group_id },
		       &daemon->served, &daemon->server);
	if (r < 0)
		return r;
	daemon_raise_limits();
	/* In another user's directory, this takes the capabilities. The writer reports any failure. */
	if (config_stores_history(daemon->config))
		(void)make_directories(config_state_directory(daemon->config), STORE_DIRECTORY_MODE);
	if (fetcher_choose_cache(config_state_directory(daemon->config)) < 0)
		return log_oom();
	r = helpers_new(daemon->base, &daemon->helpers);
	if (r < 0)
		return log_error_errno(r, "Cannot start the opener process: %m");
	r = start_threads(daemon->config);
	if (r < 0)
		return log_error_errno(r, "Cannot start a thread. %s", shortage_advice(r));
	return 0;
}

static struct store_limits limits_of(const struct config *config)
{
	return (struct store_limits){ config->history_size, config->history_age_ns };
}

static int start_archive(struct daemon *daemon)
{
	const struct config *config = daemon->config;
	int r = history_start_clock(&daemon->history, clocks_read());

	if (r == 0)
		daemon->history.timebase.stretches.items[0].absent_events = daemon->events.absent;
	if (r == 0 && config_stores_history(config))
		r = archive_new(daemon->base, config_state_directory(config), limits_of(config), &daemon->history,
				&daemon->events.all, on_progress, daemon, &daemon->archive);
	daemon->served.archive = daemon->archive;
	return r < 0 ? log_oom() : 0;
}

int daemon_create_model(struct daemon *daemon, struct model_settings settings)
{
	/* Each takes two descriptors, and half the limit is left for files that are being opened. */
	size_t max_held_files = MIN(raise_descriptor_limit() / 4, HELD_FILES_MAX);
	int r = confine_drop_capabilities();

	if (r < 0)
		return log_error_errno(r, "Cannot drop capabilities: %m");
	if (helpers_connect(daemon->helpers, &daemon->handlers) < 0 ||
	    catalog_new(helpers_catalog_host(daemon->helpers), settings.origin, max_held_files, &daemon->catalog) < 0 ||
	    machine_new(daemon->catalog, settings.host, settings.origin ? 0 : settings.begin_ns, &daemon->machine) < 0)
		return log_oom();
	machine_set_command_lines(daemon->machine, daemon->config->command_lines);
	daemon->fetcher = fetcher_new(daemon->base, daemon->catalog);
	if (!daemon->fetcher || fetcher_set_servers(daemon->fetcher, daemon->config->debuginfod_urls) < 0)
		return log_oom();
	daemon->handlers.catalog = daemon->catalog;
	daemon->handlers.memory = &daemon->memory;
	catalog_expire(daemon->catalog, monotonic_ns());
	history_init(&daemon->history, settings.begin_ns, settings.history_bytes);
	recorder_init(&daemon->recorder, daemon->catalog, daemon->machine, &daemon->memory, &daemon->history);
	return settings.origin ? 0 : start_archive(daemon);
}

void daemon_ready(struct daemon *daemon, const char *status)
{
	daemon->is_ready = true;
	if (server_start(daemon->server) < 0) {
		log_oom();
		stop(daemon, EXIT_FAILURE);
		return;
	}
	log_info("%s Query it with: profctl%s%s top", status,
		 streq(daemon->socket_path, DEFAULT_SOCKET_PATH) ? "" : " --socket ",
		 streq(daemon->socket_path, DEFAULT_SOCKET_PATH) ? "" : daemon->socket_path);
	service_notify_ready(status);
}

void daemon_take_config(struct daemon *daemon, struct config *config)
{
	config_free(TAKE(daemon->config, config));
	daemon->served.cgroup = config->cgroup;
	server_set_group(daemon->server, config->group_id);
	machine_set_command_lines(daemon->machine, config->command_lines);
	if (daemon->archive)
		archive_set_limits(daemon->archive, limits_of(config));
	if (fetcher_set_servers(daemon->fetcher, config->debuginfod_urls) < 0)
		log_oom();
}

void daemon_reloaded(struct daemon *daemon, uint64_t number, bool has_succeeded, const struct log_book *log)
{
	if (has_succeeded)
		log_info("Reloaded %s.", daemon->config->file);
	else
		log_warning(RELOAD_FAILED_MESSAGE);
	server_reloaded(daemon->server, number, has_succeeded, log);
}

DEFINE_CLEANUP(struct event *, event_free);

static void daemon_free(struct daemon *daemon)
{
	server_free(daemon->server);
	helpers_shut_counters_socket(daemon->helpers);
	if (daemon->source)
		daemon->source->free(daemon->source);
	archive_free(daemon->archive);
	recorder_done(&daemon->recorder);
	live_memory_done(&daemon->memory);
	history_done(&daemon->history);
	machine_free(daemon->machine);
	fetcher_free(daemon->fetcher);
	catalog_free(daemon->catalog);
	helpers_free(daemon->helpers);
	event_freep(&daemon->retry);
	event_freep(&daemon->stopping);
	event_freep(&daemon->watchdog);
	ARRAY_FOREACH(event, daemon->signals)
		event_freep(event);
	if (daemon->base)
		event_base_free(daemon->base);
	free(daemon->socket_path);
	config_free(daemon->config);
	free(daemon);
	service_flush();
	log_queue_flush();
}

DEFINE_CLEANUP(struct daemon *, daemon_free);

static int create_loop(struct daemon *daemon)
{
	static const int numbers[ARRAY_SIZE(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP };

	daemon->base = event_base_new();
	daemon->retry = daemon->base ? event_new(daemon->base, -1, 0, on_retry, daemon) : NULL;
	daemon->stopping = daemon->base ? evtimer_new(daemon->base, on_stopping, daemon) : NULL;
	if (!daemon->retry || !daemon->stopping)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		/* SIGHUP would end a replay, so under nohup it stays ignored. */
		if (signal(numbers[i], SIG_IGN) == SIG_IGN && numbers[i] == SIGHUP && daemon->config->replay)
			continue;
		daemon->signals[i] = evsignal_new(daemon->base, numbers[i], on_signal, daemon);
		if (!daemon->signals[i] || event_add(daemon->signals[i], NULL) < 0)
			return -ENOMEM;
	}
	/* A renewal's thread is too brief to deserve a heap of its own. */
	mallopt(M_ARENA_MAX, 1);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	daemon->watchdog = service_feed_watchdog(daemon->base);
	return 0;
}

int daemon_run(struct config *config)
{
	_cleanup_(daemon_freep) struct daemon *daemon = calloc(1, sizeof(*daemon));
	int status;

	if (daemon)
		daemon->config = config;
	if (!daemon || create_loop(daemon) < 0) {
		log_oom();
		return EXIT_FAILURE;
	}
	daemon->handlers = (struct helper_handlers){
		.progress = on_progress,
		.process_answer = on_process_answer,
		.opener_lost = on_opener_lost,
		.opener_silent = on_opener_silent,
		.userdata = daemon,
	};
	daemon->served = (struct served){
		.roster = &daemon->events,
		.events = &daemon->events.all,
		.recorder = &daemon->recorder,
		.recording = config->replay,
		.cgroup = config->cgroup,
		.started_ns = monotonic_ns(),
		.catch_up = catch_up,
		.describe = describe,
		.reload = reload,
		.userdata = daemon,
	};

	status = config->replay ? replay_start(daemon) : live_start(daemon);
	if (status != EXIT_SUCCESS)
		return status;
	return event_base_dispatch(daemon->base) < 0 ? EXIT_FAILURE : daemon->exit_status;
}
