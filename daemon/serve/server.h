/* server: HTTP on the Unix socket: who may ask, and which route answers. */
#pragma once

#include <event2/event.h>

#include "daemon/serve/served.h"

struct server;

/* Claims the socket's path, and logs its failures. Clients that connect wait until server_start(). `group` is as for
 * listener_share(). */
int server_new(struct event_base *base, const char *path, const char *group, const struct served *served,
	       struct server **ret);
int server_start(struct server *server);

/* Removes the socket. */
void server_free(struct server *server);
