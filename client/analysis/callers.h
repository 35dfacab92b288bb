/* callers: cuts stacks off at the callers of some functions, so that a ranking tells who calls those. */
#pragma once

#include "common/pattern.h"
#include "common/profile.h"

/* Each stack then ends in the caller of its innermost match, past any direct recursion. Those without one go. */
int profile_keep_callers(struct profile *profile, const struct pattern *pattern);
