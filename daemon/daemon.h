/* daemon: the loop's process. It claims the socket, starts the helpers, gives up its capabilities and runs the
 * pipeline, and it speaks for that to signals, systemd and the server. */
#pragma once

#include "daemon/config/config.h"

/* Runs until a signal or a failure, and returns the exit status. Takes the configuration. */
int daemon_run(struct config *config);
