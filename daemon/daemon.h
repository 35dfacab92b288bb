/* daemon: the loop's parts, wired together. One of two sources feeds it: live.c or replay.c. */
#pragma once

#include "daemon/config.h"
#include "daemon/fetcher.h"
#include "daemon/helpers.h"
#include "daemon/serve/server.h"

struct daemon;

/* A source's state begins with this. Hooks that it does not need are NULL. */
struct source {
	void (*catch_up)(struct source *source);
	void (*progress)(struct source *source); /* a helper has answered */
	void (*process_answer)(struct source *source, struct message *message);
	void (*stop_sampling)(struct source *source);
	void (*describe)(struct source *source, json_t *status);
	void (*free)(struct source *source);
};

struct daemon {
	const struct config *config;
	struct event_base *base;
	struct event_list events;
	struct source *source;

	struct helpers *helpers;
	struct helper_handlers handlers;
	struct catalog *catalog;
	struct fetcher *fetcher; /* NULL unless it is configured */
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
	bool is_ready;
	int exit_status;
};

/* Runs until a signal or a failure, and returns the exit status. */
int daemon_run(const struct config *config);

/* The rest is for the sources. These two start one, log their failures, and return an exit status. */
int live_start(struct daemon *daemon);
int replay_start(struct daemon *daemon);

struct model_settings {
	const struct recording_origin *origin; /* NULL when live */
	const struct machine_host *host;       /* NULL for a recording */
	uint64_t begin_ns;
	size_t history_bytes;
};

/* Claims the socket and starts the opener. Logs its failures. */
int daemon_prepare(struct daemon *daemon);

/* Gives up the capabilities and creates everything from the catalog to the archive. Logs its failures. */
int daemon_create_model(struct daemon *daemon, struct model_settings settings);

/* Starts answering, and tells the log and systemd what is being served. */
void daemon_ready(struct daemon *daemon, const char *status);
