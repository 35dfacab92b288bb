/* cgroup-lookup: from the id in a sample to the cgroup's path. */
#pragma once

#include <limits.h>

#include "common/macro.h"

/* It takes CAP_DAC_READ_SEARCH. */
int cgroup_lookup_path(uint64_t id, char out[PATH_MAX]);
