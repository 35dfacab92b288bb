/* multiplexing: finds out for how much of the time each event has been on its PMU.
 * With more events than a PMU has counters, the kernel rotates them. The decoder scales the samples' weights to make up
 * for that. A group that never fits has no samples to tell of it, so the counters themselves are read. */
#pragma once

#include "daemon/capture/perf/counters.h"

/* For one list of events. Zeroed to begin with. */
struct multiplexing {
	struct {
		bool is_multiplexed;
		double running_share; /* between the last two checks; valid if it is multiplexed */
		bool has_warned_of_scaling, has_warned_of_starving;
	} events[EVENTS_MAX];
};

/* Reads the counters that need a PMU, which interrupts their CPUs. Warns once of each event that is scaled, and once of
 * each that does not run at all on some CPU. */
void multiplexing_check(struct multiplexing *multiplexing, struct counters *counters, const struct event_list *events);
