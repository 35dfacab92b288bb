/* subject: what a profile is of, in words. */
#pragma once

#include "common/filter.h"

/* Such as "All processes" or "Unit nginx, CPU 0-3", safe to show. Allocated; NULL without memory. */
char *subject_of(const struct filter *filter);
