/* nearest-names: for a --unit or a --comm that matches nothing, the names that were most likely meant. */
#pragma once

#include "client/connection/request.h"

/* False if the filter has no such name, or if it does match something, as a service that only waits. `period` is in
 * words, such as "in the last 10 s". */
bool suggest_names(const struct client *client, const struct filter *filter, const struct coverage *coverage,
		   const char *period, struct complaint *why);

/* Logs the same for each name of a list that matches nothing, since an answer would not show that it lacks one. */
void warn_of_unmatched_names(const struct client *client, const struct filter *filter, const struct coverage *coverage);
