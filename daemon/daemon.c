#include "daemon/daemon.h"

#include <malloc.h>
#include <signal.h>

#include "common/heap.h"
#include "common/io.h"
#include "daemon/capture/perf/perf-threads.h"
#include "daemon/capture/proc/pid-namespace.h"
#include "daemon/loop/log-queue.h"
#include "daemon/roles/confine.h"
#include "daemon/roles/trouble.h"
#include "daemon/serve/server.h"
#include "daemon/service.h"
#include "daemon/sources/table.h"
#include "daemon/system-host.h"

#define HELD_FILES_MAX 2048

/* A second signal ends the daemon at once. One that comes sooner than this is only the first again, from sudo for
 * instance. */
#define SECOND_SIGNAL_NS (3 * NS_PER_S)

struct daemon {
	struct config *first_config; /* until the pipeline takes it */
	struct loop loop;
	struct event *signals[3], *watchdog;
	char *socket_path;
	struct server *server;
	struct helpers *helpers;
	struct system_host system;
	struct pipeline pipeline;
	uint64_t stopping_ns; /* since when, or 0 */
	int exit_status;
};

static void stop(struct daemon *daemon, int exit_status)
{
	if (exit_status != EXIT_SUCCESS)
		daemon->exit_status = exit_status;
	if (daemon->stopping_ns == 0) {
		daemon->stopping_ns = loop_now_ns(&daemon->loop);
		service_notify_stopping();
	}
	pipeline_stop(&daemon->pipeline, exit_status == EXIT_SUCCESS);
}

static void on_signal(evutil_socket_t number, short what, void *userdata)
{
	struct daemon *daemon = userdata;

	if (number == SIGHUP && pipeline_reload(&daemon->pipeline) != 0)
		return;
	if (daemon->stopping_ns != 0 && loop_now_ns(&daemon->loop) > daemon->stopping_ns + SECOND_SIGNAL_NS)
		event_base_loopbreak(daemon->loop.base);
	stop(daemon, EXIT_SUCCESS);
}

static void on_opener_death(void *userdata, const char *fate)
{
	struct daemon *daemon = userdata;

	if (daemon->exit_status != EXIT_SUCCESS)
		return;
	log_error("The opener process has died, and only a new start can regain its privileges. Start profd again.");
	stop(daemon, EXIT_FAILURE);
}

/* Known programs are still sampled well, so only a service that will be started again gives up. */
static void on_opener_stalled(void *userdata, unsigned silent_s)
{
	struct daemon *daemon = userdata;
	uint64_t watchdog_ns = service_watchdog_ns();

	if (watchdog_ns == 0 || silent_s * NS_PER_S < 2 * watchdog_ns || daemon->stopping_ns != 0)
		return;
	log_error("The opener process has not answered for %u s. profd fails, so that it is started again.", silent_s);
	stop(daemon, EXIT_FAILURE);
}

static void on_ready(void *userdata, const char *status)
{
	struct daemon *daemon = userdata;

	if (server_start(daemon->server) < 0) {
		log_oom();
		stop(daemon, EXIT_FAILURE);
		return;
	}
	if (streq(daemon->socket_path, DEFAULT_SOCKET_PATH))
		log_info("%s Query it with: profctl top", status);
	else
		log_info("%s Query it with: profctl --socket %s top", status, daemon->socket_path);
	service_notify_ready(status);
}

static void on_status(void *userdata, const char *status)
{
	log_info("%s", status);
	service_notify_status(status);
}

static void on_reloaded(void *userdata, uint64_t number, bool has_succeeded, const struct log_book *log)
{
	struct daemon *daemon = userdata;

	if (has_succeeded)
		server_set_group(daemon->server, daemon->pipeline.config->group_id);
	server_reloaded(daemon->server, number, has_succeeded, log);
}

static void on_end(void *userdata, bool has_failed)
{
	struct daemon *daemon = userdata;

	if (has_failed)
		daemon->exit_status = EXIT_FAILURE;
	event_base_loopbreak(daemon->loop.base);
}

static int create_loop(struct daemon *daemon)
{
	static const int numbers[ARRAY_SIZE(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP };
	struct event_base *base = event_base_new();

	if (!base)
		return -ENOMEM;
	daemon->loop = loop_over(base);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		bool was_ignored = signal(numbers[i], SIG_IGN) == SIG_IGN;

		/* SIGHUP would end a replay, so under nohup it stays ignored. */
		if (was_ignored && numbers[i] == SIGHUP && daemon->first_config->replay)
			continue;
		daemon->signals[i] = evsignal_new(base, numbers[i], on_signal, daemon);
		if (!daemon->signals[i] || event_add(daemon->signals[i], NULL) < 0)
			return -ENOMEM;
	}
	/* A renewal's thread is too brief to deserve a heap of its own. */
	mallopt(M_ARENA_MAX, 1);
	heap_favour_memory();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	daemon->watchdog = service_feed_watchdog(base);
	return 0;
}

/* A replay never takes the service's socket unless it is told to. NULL without memory. */
static char *choose_socket_path(const struct config *config)
{
	const char *from_environment = getenv("PROFD_SOCKET");
	char *path;

	if (config->socket || !config->replay)
		return strdup(config->socket ?: DEFAULT_SOCKET_PATH);
	if (from_environment && *from_environment && !streq(from_environment, DEFAULT_SOCKET_PATH))
		return strdup(from_environment);
	if (asprintf(&path, "%s/profd-replay-%d.sock", getenv("XDG_RUNTIME_DIR") ?: "/tmp", getpid()) < 0)
		return NULL;
	return path;
}

static int claim_socket(struct daemon *daemon, const struct config *config)
{
	struct server_settings settings = { .group = config->group_id, .is_private = config->replay != NULL };

	daemon->socket_path = choose_socket_path(config);
	if (!daemon->socket_path)
		return log_oom();
	settings.path = daemon->socket_path;
	settings.activated_fd = service_take_socket();
	return server_new(&daemon->loop, settings, &daemon->pipeline, &daemon->server);
}

static int start_helpers(struct daemon *daemon, const struct config *config)
{
	struct helper_listener listener = { .on_death = on_opener_death, .owner = daemon };
	int r;

	/* In another user's directory, this takes the capabilities. The writer reports any failure. */
	if (config_stores_history(config))
		(void)make_directories(config_state_directory(config), STORE_DIRECTORY_MODE);
	if (fetcher_choose_cache(config_state_directory(config)) < 0)
		return log_oom();
	r = helpers_new(daemon->loop.base, &daemon->helpers);
	if (r < 0)
		return log_error_errno(r, "Cannot start the opener process: %m");
	requests_set_listener(helpers_requests(daemon->helpers), HELPER_OPENER, listener);
	helpers_watch_opener(daemon->helpers, on_opener_stalled, daemon);
	system_host_init(&daemon->system, daemon->helpers);
	return 0;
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

static int create_pipeline(struct daemon *daemon, size_t descriptor_limit)
{
	struct pipeline_settings settings = {
		.config = TAKE_PTR(daemon->first_config),
		.loop = &daemon->loop,
		.host = &daemon->system.host,
		.requests = helpers_requests(daemon->helpers),
		.listener = {
			.on_ready = on_ready,
			.on_status = on_status,
			.on_reloaded = on_reloaded,
			.on_end = on_end,
			.userdata = daemon,
		},
		/* Each takes two of the opener's descriptors, and half are left for files that are being opened. */
		.max_held_files = MIN(descriptor_limit / 4, HELD_FILES_MAX),
	};

	if (pipeline_init(&daemon->pipeline, &settings) < 0)
		return log_oom();
	return 0;
}

/* The socket comes first, so that a client can connect at once and wait. Logs its failures. */
static int prepare(struct daemon *daemon)
{
	const struct config *config = daemon->first_config;
	size_t descriptor_limit;
	int r;

	if (create_loop(daemon) < 0)
		return log_oom();
	if (!config->replay) {
		r = pid_namespace_check();
		if (r < 0)
			return r;
	}
	r = claim_socket(daemon, config);
	if (r < 0)
		return r;
	descriptor_limit = system_raise_limits();
	r = start_helpers(daemon, config);
	if (r < 0)
		return r;
	r = start_threads(config);
	if (r < 0)
		return log_error_errno(r, "Cannot start a thread. %s", shortage_advice(r));
	return create_pipeline(daemon, descriptor_limit);
}

DEFINE_CLEANUP(struct event *, event_free);

static void daemon_free(struct daemon *daemon)
{
	server_free(daemon->server);
	helpers_shut_counters_socket(daemon->helpers);
	pipeline_done(&daemon->pipeline);
	helpers_free(daemon->helpers);
	event_freep(&daemon->watchdog);
	ARRAY_FOREACH(event, daemon->signals)
		event_freep(event);
	if (daemon->loop.base)
		event_base_free(daemon->loop.base);
	free(daemon->socket_path);
	config_free(daemon->first_config);
	free(daemon);
	service_flush();
	log_queue_flush();
}

DEFINE_CLEANUP(struct daemon *, daemon_free);

int daemon_run(struct config *config)
{
	_cleanup_(daemon_freep) struct daemon *daemon = calloc(1, sizeof(*daemon));
	int r, status;

	if (!daemon) {
		config_free(config);
		log_oom();
		return EXIT_FAILURE;
	}
	daemon->first_config = config;
	if (prepare(daemon) < 0)
		return EXIT_FAILURE;
	status = pipeline_open(&daemon->pipeline, source_table);
	if (status != EXIT_SUCCESS)
		return status;

	r = confine_drop_capabilities();
	if (r < 0) {
		log_error_errno(r, "Cannot drop capabilities: %m");
		return EXIT_FAILURE;
	}
	if (pipeline_start(&daemon->pipeline) < 0)
		return EXIT_FAILURE;
	if (event_base_dispatch(daemon->loop.base) < 0)
		return EXIT_FAILURE;
	return daemon->exit_status;
}
