#include "daemon/daemon.h"

#include <signal.h>
#include <sys/resource.h>

#include "common/clock.h"
#include "common/socket-path.h"
#include "daemon/helper/confine.h"
#include "daemon/service.h"

#define HELD_FILES_MAX 2048

static void stop(struct daemon *daemon, int exit_status)
{
	daemon->exit_status = exit_status;
	event_base_loopbreak(daemon->base);
}

static void on_signal(evutil_socket_t number, short what, void *userdata)
{
	stop(userdata, EXIT_SUCCESS);
}

static void on_opener_lost(void *userdata)
{
	log_error("The opener process has died, and only a new start can regain its privileges. Start profd again.");
	stop(userdata, EXIT_FAILURE);
}

static void on_retry(evutil_socket_t unused, short what, void *userdata)
{
	struct daemon *daemon = userdata;

	recorder_retry(&daemon->recorder, 0);
	catalog_request_first_names(daemon->catalog);
	if (daemon->source->progress)
		daemon->source->progress(daemon->source);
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

static void describe(void *userdata, json_t *status)
{
	struct daemon *daemon = userdata;
	struct usage_totals usage = helpers_usage(daemon->helpers);

	daemon->source->describe(daemon->source, status);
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

int daemon_prepare(struct daemon *daemon)
{
	int r;

	daemon->socket_path = choose_socket_path(daemon->config);
	if (!daemon->socket_path)
		return log_oom();
	r = server_new(daemon->base, daemon->socket_path, &daemon->served, &daemon->server);
	if (r < 0)
		return r;
	raise_descriptor_limit();
	if (fetcher_configure(daemon->config->debuginfod_urls,
			      daemon->config->state_directory ?: DEFAULT_STATE_DIRECTORY) < 0)
		return log_oom();
	r = helpers_new(daemon->base, &daemon->helpers);
	return r < 0 ? log_error_errno(r, "Cannot start the opener process: %m") : 0;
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
	if (daemon->config->debuginfod_urls && !(daemon->fetcher = fetcher_new(daemon->base, daemon->catalog)))
		return log_oom();
	daemon->handlers.catalog = daemon->catalog;
	daemon->handlers.memory = &daemon->recorder.memory;
	catalog_expire(daemon->catalog, monotonic_ns());
	history_init(&daemon->history, settings.begin_ns, settings.history_bytes);
	recorder_init(&daemon->recorder, daemon->catalog, daemon->machine, &daemon->history);
	return 0;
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

DEFINE_CLEANUP(struct event *, event_free);

static void daemon_free(struct daemon *daemon)
{
	server_free(daemon->server);
	if (daemon->source)
		daemon->source->free(daemon->source);
	recorder_done(&daemon->recorder);
	history_done(&daemon->history);
	machine_free(daemon->machine);
	fetcher_free(daemon->fetcher);
	catalog_free(daemon->catalog);
	helpers_free(daemon->helpers);
	event_freep(&daemon->retry);
	event_freep(&daemon->watchdog);
	ARRAY_FOREACH(event, daemon->signals)
		event_freep(event);
	if (daemon->base)
		event_base_free(daemon->base);
	free(daemon->socket_path);
	free(daemon);
}

DEFINE_CLEANUP(struct daemon *, daemon_free);

static int create_loop(struct daemon *daemon)
{
	static const int stopping_signals[ARRAY_SIZE(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP };

	daemon->base = event_base_new();
	daemon->retry = daemon->base ? event_new(daemon->base, -1, 0, on_retry, daemon) : NULL;
	if (!daemon->retry)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(stopping_signals); i++) {
		/* Under nohup, SIGHUP stays ignored. */
		if (signal(stopping_signals[i], SIG_IGN) == SIG_IGN && stopping_signals[i] == SIGHUP)
			continue;
		daemon->signals[i] = evsignal_new(daemon->base, stopping_signals[i], on_signal, daemon);
		if (!daemon->signals[i] || event_add(daemon->signals[i], NULL) < 0)
			return -ENOMEM;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	daemon->watchdog = service_feed_watchdog(daemon->base);
	return 0;
}

int daemon_run(const struct config *config)
{
	_cleanup_(daemon_freep) struct daemon *daemon = calloc(1, sizeof(*daemon));
	int status;

	if (!daemon || create_loop(daemon) < 0) {
		log_oom();
		return EXIT_FAILURE;
	}
	daemon->config = config;
	daemon->handlers = (struct helper_handlers){
		.progress = on_progress,
		.process_answer = on_process_answer,
		.opener_lost = on_opener_lost,
		.userdata = daemon,
	};
	daemon->served = (struct served){
		.events = &daemon->events,
		.recorder = &daemon->recorder,
		.recording = config->replay,
		.cgroup = config->cgroup,
		.started_ns = monotonic_ns(),
		.catch_up = catch_up,
		.describe = describe,
		.userdata = daemon,
	};

	status = config->replay ? replay_start(daemon) : live_start(daemon);
	if (status != EXIT_SUCCESS)
		return status;
	if (event_base_dispatch(daemon->base) < 0)
		return EXIT_FAILURE;
	service_notify_stopping();
	return daemon->exit_status;
}
