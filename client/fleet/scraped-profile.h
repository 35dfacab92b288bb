/* scraped-profile: a profile in the form that Parca and Pyroscope can take from a scrape.
 * Parca drops the samples' labels, and Pyroscope makes a series of each set of them, so there are none: the service and
 * the process's name are the two outermost frames. A scrape cannot be split, so one that is beyond Pyroscope's limits
 * is thinned: light stacks that are neighbours in the call tree pool their weight in one of them, drawn by weight.
 * That is sampling at a lower rate. Each stack that remains is a true one, the totals of the profile, its services and
 * its processes stay exact, and that of a function is right on average. */
#pragma once

#include "common/filter.h"
#include "common/profile.h"

/* Pyroscope's rate limiter never passes more than its burst, which is 2 MiB by default, labels included. */
#define SCRAPE_BYTES_MAX 2000000

/* Appends plain pprof. Adds the services' names to the profile's strings. */
int scraped_profile_encode(struct profile *profile, const struct filter *filter, struct byte_vec *out);
