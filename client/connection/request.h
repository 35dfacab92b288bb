/* request: asks one of profd's routes. Failures, the daemon's refusals included, become a complaint that names the
 * cause and the remedy. -EBADR means that profd found fault with the question itself. */
#pragma once

#include <jansson.h>

#include "client/connection/client.h"
#include "common/filter.h"
#include "common/profile.h"

int request_json(const struct client *client, const char *target, json_t **ret, struct complaint *why);

/* For a route that changes something. */
int request_deed(const struct client *client, const char *target, json_t **ret, struct complaint *why);

/* `parameters` are the route's own, as in a query string. */
int request_filtered_json(const struct client *client, const char *route, const struct filter *filter,
			  const char *parameters, json_t **ret, struct complaint *why);

/* For a route that answers with one line and stays open. Returns the connection. */
int request_and_hold(const struct client *client, const char *route, const struct filter *filter,
		     const char *parameters, json_t **ret, struct complaint *why);

struct profile_request {
	struct filter filter;
	enum detail detail;
	bool is_brief;
	unsigned span_s;                       /* unless the filter has a beginning */
	unsigned wait_ms;                      /* for names that are still being read */
	uint64_t begin_position, end_position; /* of a timeline, or 0 */
	uint64_t session;                      /* whose samples are wanted instead of history's, or 0 */

	/* Unless NULL, this is called a few times a second until the answer begins. False gives up, with -EINTR. */
	bool (*keep_waiting)(void *userdata);
	void *userdata;

	bool has_no_stacks; /* only the tasks' totals are wanted */
	bool tells_cpus_apart;
	unsigned n_buckets_max; /* unless 0, each stack's samples are also divided by time */
};

/* `profile` is the caller's to free, also after a failure. What it holds is dropped once an answer begins, and a
 * failure from then on leaves it empty. */
int request_profile(const struct client *client, const struct profile_request *wanted, struct profile *profile,
		    struct complaint *why);

/* Appends a slice of history to `out`. */
int request_export(const struct client *client, const struct filter *filter, struct byte_vec *out,
		   struct complaint *why);
