/* perf-threads: the two things that the loop cannot do to a counter itself.
 *
 * The last close() of a counter waits for the kernel's RCU, for tens of milliseconds, so a thread does it.
 *
 * A ring counts as locked memory. Where RLIMIT_MEMLOCK cannot be lifted, a thread keeps CAP_IPC_LOCK to map rings,
 * which allows about as much as a lifted limit. It must be a thread: if another process mapped the ring first, ours
 * would be a second mapping, which recent kernels charge to the user too and never refund. */
#pragma once

#include <stddef.h>

/* Before the loop gives up its capabilities. Without it, the calls below do their work themselves. */
int perf_threads_start(void);

/* A perf_host's map(). -EPERM beyond the limits on locked memory. */
int perf_map_ring(void *unused, int fd, size_t size, void **ret);

/* How much all rings together may take, if this user's other processes have none; SIZE_MAX without a limit. */
size_t perf_lockable_bytes(void);

/* Unmap its ring first, or that would be what waits. Ignores a negative `fd`. */
void perf_close_later(int fd);
