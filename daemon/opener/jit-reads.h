/* jit-reads: keeps a follower (see jit-follow.h) for each program whose perf map or jitdump file the loop reads, from
 * the first request under its serial until that is released. The loop has at most one read under way for a serial. */
#pragma once

#include "daemon/opener/pool.h"

/* MESSAGE_READ_JIT and MESSAGE_RELEASE_JIT. */
int jit_reads_serve_read(struct call *call);
int jit_reads_serve_release(struct call *call);
