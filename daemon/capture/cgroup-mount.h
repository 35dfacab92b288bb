/* cgroup-mount: where the cgroup v2 hierarchy is mounted, and whether the ids in samples are of it. */
#pragma once

#include <limits.h>

#include "common/macro.h"

/* False if it is not mounted. */
bool cgroup_find_mount(char out[PATH_MAX]);

/* They are not where the perf_event controller is mounted as v1. */
bool cgroup_ids_are_usable(void);
