/* pprof-decode: reads a profile of pprof_encode()'s as it arrives, so that its bytes are never all in memory. */
#pragma once

#include "common/profile.h"

/* The most that is read. profd refuses to send more. */
#define PPROF_SIZE_MAX (256 * MIB)
#define PPROF_STACKS_MAX (2 * 1024 * 1024)
#define PPROF_STACK_FRAMES_MAX (64 * 1024 * 1024) /* over all stacks, with the inlined ones */

/* Reads `size` bytes. -E2BIG as soon as they are known to be over a limit, -EIO if they break off, and otherwise as
 * pprof_decode(). */
int pprof_read(FILE *in, uint64_t size, struct profile *profile);
