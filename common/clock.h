/* clock: time as nanoseconds. A name that ends in _ns is on CLOCK_MONOTONIC, like the kernel's records, unless it
 * says "wall". */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define FOREVER_NS UINT64_MAX

static inline uint64_t timespec_to_ns(struct timespec time)
{
	return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t statx_to_ns(struct statx_timestamp time)
{
	return timespec_to_ns((struct timespec){ time.tv_sec, time.tv_nsec });
}

static inline struct timeval ns_to_timeval(uint64_t ns)
{
	return (struct timeval){ .tv_sec = (time_t)(ns / NS_PER_S), .tv_usec = (long)(ns % NS_PER_S / NS_PER_US) };
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec time = {};

	clock_gettime(clock, &time);
	return timespec_to_ns(time);
}

/* A time namespace shifts the clocks that we read, but not the times in the kernel's records. Call it first in main().
 */
void clock_see_through_time_namespace(void);
extern uint64_t namespace_monotonic_offset_ns, namespace_boot_offset_ns;

static inline uint64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC) - namespace_monotonic_offset_ns;
}

/* It goes on in a suspend. */
static inline uint64_t since_boot_ns(void)
{
	return clock_ns(CLOCK_BOOTTIME) - namespace_boot_offset_ns;
}

static inline uint64_t monotonic_to_wall_ns(uint64_t ns)
{
	uint64_t before_ns, wall_ns;

	/* Being preempted between the two clocks would shift the result. */
	do {
		before_ns = monotonic_ns();
		wall_ns = clock_ns(CLOCK_REALTIME);
	} while (monotonic_ns() - before_ns > NS_PER_MS);
	return ns + (wall_ns - before_ns);
}

/* How far a file's time can lag. It moves with the tick, which another CPU takes over only after missing five. */
static inline uint64_t file_time_lag_ns(void)
{
	struct timespec tick = {};

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return 6 * timespec_to_ns(tick);
}

/* a - b, or 0 if b is later. */
static inline uint64_t ns_minus(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}
