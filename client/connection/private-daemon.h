/* private-daemon: a profd that lives only as long as this command, and that nobody else can reach.
 * It answers from a file, so that files and history go through the same queries. Or it samples, for a recording on a
 * machine whose service does not run. Both calls log their failures, and point the client to it. */
#pragma once

#include "client/connection/client.h"

/* "-" is the standard input. It needs no privileges. */
int client_open_file(struct client *client, const char *path);

/* It takes the service's configuration, but keeps no history. */
int client_start_sampler(struct client *client);

void private_daemons_stop(void);
