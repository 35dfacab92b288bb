/* client: where profd is, and what may interrupt the wait for it. */
#pragma once

#include "common/options.h"

struct client {
	const char *socket_path;
	int interrupt_fd; /* unless 0: the wait for an answer ends once this is readable */
};

/* Their target is a struct client. Every command takes them too. */
extern const struct opt client_opts[];

/* With the socket that PROFD_SOCKET names, or else the service's. */
struct client client_default(void);

/* Returns a connection, on which a call fails with EAGAIN after CLIENT_TIMEOUT_S. */
int client_connect(const struct client *client, struct complaint *why);

#define CLIENT_TIMEOUT_S 60
