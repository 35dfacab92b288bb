/* sysfs: a made-up /sys of a hybrid machine with holes.
 *
 *   online       0-3,6,8-9
 *   cpu_core     type 4, CPUs 0-3
 *   cpu_atom     type 10, CPUs 6-9
 *   uncore_imc   type 15, cpumask 0,8
 */
#pragma once

#include "daemon/capture/event-spec.h"

/* Removed when the test program ends. */
const struct event_context *hybrid_machine(void);
