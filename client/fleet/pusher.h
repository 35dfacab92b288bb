/* pusher: sends history to Pyroscope window by window, each sample at least once. After an outage it asks profd for
 * the windows that it missed.
 * A part whose fate is unknown is sent again with the same labels, time and stacks. Pyroscope keeps one of the profiles
 * that share a series and a time: version 1 when it answers a query, and both versions when they compact blocks. */
#pragma once

#include "client/connection/client.h"
#include "client/fleet/backlog.h"
#include "client/fleet/pyroscope.h"
#include "common/filter.h"

struct pusher {
	const struct client *client;
	struct filter filter; /* `since` tells where to begin without a bookmark */
	struct pyroscope *server;
	struct bookmark bookmark; /* before the next new part */
	int bookmark_fd;          /* or -1 */
	bool is_once;             /* it stops when it has caught up, or when the server keeps failing */

	/* Zeroed to begin with. */
	struct profile
		profile;      /* of the bookmark's window. Asking again could change names, and with them the parts. */
	struct series series; /* of that profile; zeroed until it has been fetched */
	struct backlog backlog;
	unsigned n_failures; /* in a row */
	bool has_told_of_beginning, goes_without_store, is_unsaved;
	uint64_t patience_end_ns; /* while profd leaves its store out, or 0 */
	uint64_t n_sent, n_dropped;
	uint64_t next_complaint_ns;
};

void pusher_done(struct pusher *pusher);

/* Logs its failures. Returns only if `is_once`. */
int pusher_run(struct pusher *pusher);
