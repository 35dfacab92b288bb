/* targets: the processes and threads that a recording's filter names, and whether any is left to sample. */
#pragma once

#include "client/connection/request.h"

struct targets {
	struct client client;
	struct id_list pids, tids; /* those that may still run; a list that is empty to begin with is not watched */
	bool shares_pids;          /* profd is in our pid namespace, so we can look ids up ourselves */
};

/* Fails if the filter's ids can have no samples, and warns of each one that cannot where others can. Logs both. */
int targets_init(struct targets *targets, struct client client, const struct filter *filter, bool shares_pids);

/* Asks profd. False if that fails. */
bool targets_have_ended(struct targets *targets);
