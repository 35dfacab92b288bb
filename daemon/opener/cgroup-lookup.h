/* cgroup-lookup: from the id in a sample to the cgroup's path. */
#pragma once

#include <limits.h>

#include "common/macro.h"

/* Whether samples' ids are of the v2 hierarchy. They are not where the perf_event controller is mounted as v1. */
bool cgroup_ids_are_usable(void);

/* In the opener: it takes CAP_DAC_READ_SEARCH. */
int cgroup_lookup_path(uint64_t id, char out[PATH_MAX]);
