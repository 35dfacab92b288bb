/* clock: time as nanoseconds.
 * A name that ends in _ns is on CLOCK_MONOTONIC, like the kernel's records, unless it says "wall", "boot" or "cpu".
 * Code that runs in the daemon's event loop is given the time, as an argument or as a `struct clock`, so that a test
 * can live through an hour at once. The other processes call monotonic_ns() and its kin. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define FOREVER_NS UINT64_MAX

/* A clock with state of its own has this as its first member. */
struct clock {
	uint64_t (*monotonic_ns)(const struct clock *clock);
	uint64_t (*boot_ns)(const struct clock *clock);       /* like the monotonic time, but it goes on in a suspend */
	uint64_t (*wall_ns)(const struct clock *clock);       /* since 1970; it can be set, also backwards */
	uint64_t (*thread_cpu_ns)(const struct clock *clock); /* the CPU time of the calling thread */
};

/* The kernel's clocks. */
extern const struct clock system_clock;

static inline uint64_t clock_monotonic_ns(const struct clock *clock)
{
	return clock->monotonic_ns(clock);
}

static inline uint64_t clock_boot_ns(const struct clock *clock)
{
	return clock->boot_ns(clock);
}

static inline uint64_t clock_wall_ns(const struct clock *clock)
{
	return clock->wall_ns(clock);
}

static inline uint64_t clock_thread_cpu_ns(const struct clock *clock)
{
	return clock->thread_cpu_ns(clock);
}

/* The wall time of a monotonic time, by the distance that the two clocks have now. */
uint64_t clock_to_wall_ns(const struct clock *clock, uint64_t ns);

/* A time namespace shifts the clocks that we read, but not the times in the kernel's records. This finds the shifts,
 * which are taken off every later reading. Call it first in main(). */
void clock_see_through_time_namespace(void);
extern uint64_t namespace_monotonic_offset_ns, namespace_boot_offset_ns;

/* Any of the kernel's clocks, with the shift of a time namespace left in. */
uint64_t clock_ns(clockid_t id);

/* These read `system_clock`. */
uint64_t monotonic_ns(void);
uint64_t since_boot_ns(void);
uint64_t monotonic_to_wall_ns(uint64_t ns);

/* How far a file's modification time can lag behind the wall clock. */
uint64_t file_time_lag_ns(void);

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

/* a - b, or 0 if b is later. */
static inline uint64_t ns_minus(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}
