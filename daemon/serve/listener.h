/* listener: one of the daemon's Unix sockets in the file system. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/socket-path.h"

struct listener {
	int fd;
	char *path; /* once the socket is ours */
};

#define LISTENER_NONE ((struct listener){ .fd = -1 })

/* Replaces a socket that a dead daemon left, but never a live one's or a file of another kind. Logs its failures. */
int listener_open(struct listener *listener, const char *path, mode_t mode);

/* Removes the socket. */
void listener_done(struct listener *listener);

/* Lets the group connect, as far as we may give it the file, and no other. */
void listener_share(const struct listener *listener, gid_t group);

/* Whether the two are one file, by whatever paths. */
bool socket_is_bound_to(int fd, const char *path);
