/* rules: what the kernel's functions, and those of native programs, tell of a wait. Each runtime has its own rules too.
 */
#pragma once

#include "daemon/runtime/wait-rule.h"

/* Any frame that has one of these decides, since reclaim and swapping wait for the disk further in. */
extern const struct wait_rule kernel_memory_rules[];

/* These have no scope and need no clue. */
extern const struct wait_rule kernel_rules[];

/* Only for the innermost frame of a thread that signals do not wake. The kernel leaves the functions of its own locks
 * out of a stack, so these are the ones that take a lock and wait for nothing else. */
extern const struct wait_rule kernel_lock_rules[];

extern const struct wait_rule native_rules[];
