/* pusher: sends history to Pyroscope window by window, each sample at most once. It keeps no queue: after an outage it
 * asks profd for the windows that it missed. */
#pragma once

#include "client/client.h"
#include "client/fleet/bookmark.h"
#include "client/fleet/pyroscope.h"
#include "common/filter.h"

struct pusher {
	const struct client *client;
	struct filter filter; /* `since` tells where to begin without a bookmark */
	struct pyroscope *server;
	struct bookmark bookmark;
	int bookmark_fd; /* or -1 */
	bool is_once;    /* it stops when it has caught up, or at the first failure */

	/* Zeroed to begin with. */
	size_t stacks_max;
	unsigned n_failures; /* in a row */
	bool is_server_in_doubt, has_told_of_beginning, goes_without_store;
	uint64_t patience_end_ns; /* while profd leaves its store out, or 0 */
	uint64_t n_sent, n_dropped;
	uint64_t next_complaint_ns;
};

/* Logs its failures. Returns only if `is_once`. */
int pusher_run(struct pusher *pusher);
