/* daemon: the loop's parts, wired together. One of two sources feeds it: live/live.c or replay.c. */
#pragma once

#include "daemon/catalog/fetcher.h"
#include "daemon/config/config.h"
#include "daemon/roles/helpers.h"
#include "daemon/serve/server.h"

struct daemon;

/* A source's state begins with this. Hooks that it does not need are NULL. */
struct source {
	void (*catch_up)(struct source *source);
	void (*progress)(struct source *source); /* a helper has answered */
	void (*process_answer)(struct source *source, struct message *message);
	void (*stop_sampling)(struct source *source);
	uint64_t (*reload)(struct source *source);
	void (*describe)(struct source *source, json_t *status);
	void (*free)(struct source *source);
};

struct daemon {
	struct config *config;
	struct event_base *base;
	struct event_roster events;
	struct source *source;

	struct helpers *helpers;
	struct helper_handlers handlers;
	struct catalog *catalog;
	struct fetcher *fetcher;
	struct machine *machine;
	struct history history;
	struct live_memory memory; /* nothing is read until its host is set */
	struct recorder recorder;
	struct archive *archive; /* NULL if history is only in memory */

	char *socket_path;
	struct served served;
	struct server *server;

	struct event *retry, *watchdog, *signals[3], *stopping;
	uint64_t stopping_ns; /* since when, or 0 */
	bool is_storing_the_rest;
	uint64_t recording_cpu_ns; /* the loop's work on records, without what clients cause */
	bool is_ready;
	int exit_status;
};

/* Runs until a signal or a failure, and returns the exit status. Takes the configuration. */
int daemon_run(struct config *config);

/* The rest is for the sources. These two start one, log their failures, and return an exit status. */
int live_start(struct daemon *daemon);
int replay_start(struct daemon *daemon);

struct model_settings {
	const struct recording_origin *origin; /* NULL when live */
	const struct machine_host *host;       /* NULL for a recording */
	uint64_t begin_ns;
	size_t history_bytes;
};

/* As far as we may. */
void daemon_raise_limits(void);

/* Claims the socket and starts the opener and the loop's threads. Logs its failures. */
int daemon_prepare(struct daemon *daemon);

/* Gives up the capabilities and creates everything from the catalog to the archive. Logs its failures. */
int daemon_create_model(struct daemon *daemon, struct model_settings settings);

/* Starts answering, and tells the log and systemd what is being served. */
void daemon_ready(struct daemon *daemon, const char *status);

/* Takes a reloaded configuration, and applies all of it that is not about counters. */
void daemon_take_config(struct daemon *daemon, struct config *config);

/* Tells those who wait for the reloads up to that number. */
void daemon_reloaded(struct daemon *daemon, uint64_t number, bool has_succeeded, const struct log_book *log);
