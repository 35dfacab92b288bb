/* lasting-name: a function's name without what differs from one build to the next. */
#pragma once

#include "common/profile.h"

/* `profile` is one of the two that are compared. Allocated; NULL without memory. */
char *lasting_name(const struct profile *const compared[2], const struct profile *profile,
		   const struct profile_function *function);
