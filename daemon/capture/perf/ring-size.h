/* ring-size: how large the rings are made when RingSize= does not say.
 * Sizes are of one CPU's ring, without its control page, and are powers of two. A sample takes as much room as the
 * copy of its stack may, however little of that is used. */
#pragma once

#include "daemon/capture/event-spec.h"

/* Where locked memory is short, rings are halved down to this. */
#define SAMPLE_RING_MIN (128 * KIB)

/* For the counters that feed history, and for a recording session's. */
size_t ring_size_for_history(const struct event_list *events, uint32_t stack_size, size_t n_cpus);
size_t ring_size_for_session(const struct event_list *events, uint32_t stack_size, size_t n_cpus);

size_t ring_size_for_sideband(size_t sample_ring_size);

/* Whether such a ring cannot fill between two passes of the loop. */
bool ring_size_is_roomy(size_t size, const struct event_list *events, uint32_t stack_size);
