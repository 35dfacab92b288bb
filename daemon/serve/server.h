/* server: HTTP on the Unix socket: where it listens, and which route answers whom. */
#pragma once

#include "daemon/pipeline/pipeline.h"

struct server;

struct server_settings {
	const char *path;
	int activated_fd; /* a listening socket from systemd, at this path or another; or -1 */
	gid_t group;      /* whose members see everything, or NO_GROUP */
	bool is_private;  /* ordinary users get no answer at all, as for a recording */
};

/* Claims the socket's path, and logs its failures. Clients that connect wait until server_start(), and until then the
 * pipeline may be a zeroed one. */
int server_new(const struct loop *loop, struct server_settings settings, struct pipeline *pipeline,
	       struct server **ret);
int server_start(struct server *server);

/* Removes the sockets that it has made, and ends the pipeline's sessions. */
void server_free(struct server *server);

void server_set_group(struct server *server, gid_t group);

/* As for route_reload_finish(). */
void server_reloaded(struct server *server, uint64_t number, bool has_succeeded, const struct log_book *log);
