/* no-samples: finds out why an answer is empty, so that the user knows what to try next. */
#pragma once

#include "client/connection/request.h"

void explain_no_samples(const struct client *client, const struct filter *filter, const struct coverage *coverage,
			uint64_t n_lost, struct complaint *why);
