/* tracepoint: a tracepoint's name -> the id by which perf_event_open() knows it.
 * Only root may read tracefs, so the daemon has the opener call this, with capabilities. */
#pragma once

#include <stdint.h>

/* For "sched" and "sched_switch", say. `sysfs` is "/sys", or a made-up one. Returns -ENOENT if there is no such
 * tracepoint, and -ENODEV if tracefs is not mounted. */
int tracepoint_read_id(const char *sysfs, const char *system, const char *name, uint64_t *ret);
