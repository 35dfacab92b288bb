/* turns: keeps periodic workloads from staying in phase with the sampler.
 * Each counter that samples has a twin, and one of the two runs at a time. The kernel keeps what is left of a disabled
 * counter's period, so each twin samples its own share of the time evenly and totals stay true, while a pause of random
 * length gives it a new phase. Setting a new period instead would throw away the part that had passed. */
#pragma once

#include "daemon/capture/perf/counters.h"

/* Changes the twins over on each CPU whose turn is up. Returns when to call it again, or FOREVER_NS if the counters do
 * not sample. An earlier call does no harm, provided that no sample or program has caused its timing. */
uint64_t turns_take(struct counters *counters, uint64_t now_ns);
