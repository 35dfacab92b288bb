/* turn-timer: has a set of counters take turns with their twins (turns.h).
 * It is a timer of its own, since the moments of the passes depend on what the sampled programs do. */
#pragma once

#include "daemon/capture/perf/counters.h"
#include "daemon/pipeline/pipeline.h"

struct turn_timer {
	struct timer timer;
	struct pipeline *pipeline;
	struct counters *counters;
};

/* It must not move afterwards. A zeroed one may be done with too. */
int turn_timer_init(struct turn_timer *turns, struct pipeline *pipeline);
void turn_timer_done(struct turn_timer *turns);

/* For counters that have just been enabled, in place of any earlier ones. */
void turn_timer_start(struct turn_timer *turns, struct counters *counters);
