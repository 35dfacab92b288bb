/* wait-callers: makes the tables of waits say who waits.
 * Tables rank functions by the stacks that end in them, and every wait's ends in its reason. */
#pragma once

#include "common/profile.h"

/* Renames each stack's "[wait: lock]" to "[wait: lock] in F", with F's file and line. F is the innermost function that
 * is not the kernel's or of a standard library. Waits for a CPU stay as they are, since the function is not their
 * cause. */
int profile_name_wait_callers(struct profile *profile);

/* The same choice among `n` functions, innermost first. Returns its index, or `n` if none is the program's own. */
size_t find_own_function(const struct profile *profile, const uint32_t *functions, size_t n);
