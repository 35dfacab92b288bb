/* counters: opens perf_event counters for the loop, which has given up the capability for that. */
#pragma once

#include "daemon/opener/pool.h"

/* MESSAGE_OPEN_COUNTER, from the loop itself. */
int counters_serve_open(struct call *call);

/* A thread for the counter port: the socket on which a thread of the loop's process asks one thing at a time, and waits
 * for the answer. */
void *counters_serve_port(void *unused);
