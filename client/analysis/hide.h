/* hide: takes functions out of a profile's stacks, so that their time is their callers'. */
#pragma once

#include "common/log.h"
#include "common/profile.h"

/* `pattern` is as in pattern.h, and may be empty. Stacks that become equal stay apart. */
int profile_hide(struct profile *profile, const char *pattern, struct complaint *why);
