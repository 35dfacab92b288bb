/* client: where profd is, and what may interrupt the wait for it. */
#pragma once

#include "common/filter.h"

struct client {
	const char *socket_path;
	int interrupt_fd; /* unless 0: the wait for an answer ends once this is readable */
	const char *file; /* as the user named it, if a private daemon answers from one */
	bool is_piped;    /* so that name is of no use to another command */
};

/* Their target is a struct client. Every command takes them too. */
extern const struct opt client_opts[];

/* With the socket that PROFD_SOCKET names, or else the service's. */
struct client client_default(void);

/* Returns a connection, on which a call fails with EAGAIN after CLIENT_TIMEOUT_S. */
int client_connect(const struct client *client, struct complaint *why);

/* For a command that is printed to be pasted: the client's file if it has one, and the filter's options. Each word
 * comes after a space. Safe to show, and allocated; NULL without memory. */
char *client_format_options(const struct client *client, const struct filter *filter);

/* Whether it is for the service's socket, and nothing listens there. */
bool client_lacks_service(const struct client *client);

#define CLIENT_TIMEOUT_S 60
