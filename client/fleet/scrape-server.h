/* scrape-server: the HTTP side of "profctl serve". Each answer is built by a process of its own, so a slow one holds up
 * no other, and its memory goes back to the system. */
#pragma once

#include "client/fleet/access.h"
#include "client/fleet/scrape.h"

/* Serves until SIGINT or SIGTERM. Takes the listening socket. */
int serve_scrapes(const struct client *client, const struct filter *allowed, const struct access *access,
		  int listening_fd, void (*on_ready)(int listening_fd, const struct access *access));
