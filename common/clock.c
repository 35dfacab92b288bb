#include "common/clock.h"

#include <fcntl.h>

#include "common/io.h"

/* A file's time moves with the timer tick. If the CPU that keeps time stalls, another takes over only after five
 * ticks have been missed. */
#define FILE_TIME_LAG_TICKS 6

uint64_t namespace_monotonic_offset_ns, namespace_boot_offset_ns;

uint64_t clock_ns(clockid_t id)
{
	struct timespec time = {};

	clock_gettime(id, &time);
	return timespec_to_ns(time);
}

uint64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC) - namespace_monotonic_offset_ns;
}

uint64_t since_boot_ns(void)
{
	return clock_ns(CLOCK_BOOTTIME) - namespace_boot_offset_ns;
}

static uint64_t system_monotonic_ns(const struct clock *clock)
{
	return monotonic_ns();
}

static uint64_t system_boot_ns(const struct clock *clock)
{
	return since_boot_ns();
}

static uint64_t system_wall_ns(const struct clock *clock)
{
	return clock_ns(CLOCK_REALTIME);
}

static uint64_t system_thread_cpu_ns(const struct clock *clock)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

const struct clock system_clock = {
	.monotonic_ns = system_monotonic_ns,
	.boot_ns = system_boot_ns,
	.wall_ns = system_wall_ns,
	.thread_cpu_ns = system_thread_cpu_ns,
};

uint64_t clock_to_wall_ns(const struct clock *clock, uint64_t ns)
{
	uint64_t before_ns, wall_ns;

	/* Being preempted between the two readings would shift the result. */
	do {
		before_ns = clock_monotonic_ns(clock);
		wall_ns = clock_wall_ns(clock);
	} while (clock_monotonic_ns(clock) - before_ns > NS_PER_MS);
	return ns + (wall_ns - before_ns);
}

uint64_t monotonic_to_wall_ns(uint64_t ns)
{
	return clock_to_wall_ns(&system_clock, ns);
}

uint64_t file_time_lag_ns(void)
{
	struct timespec tick = {};

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return FILE_TIME_LAG_TICKS * timespec_to_ns(tick);
}

/* /proc/self/timens_offsets shows the offsets of our children's namespace, which need not be ours. */
static bool shares_namespace_with_children(void)
{
	char ours[64] = "", theirs[64] = "";

	if (readlink("/proc/self/ns/time", ours, sizeof(ours) - 1) <= 0)
		return false;
	if (readlink("/proc/self/ns/time_for_children", theirs, sizeof(theirs) - 1) <= 0)
		return false;
	return streq(ours, theirs);
}

/* The lines are "CLOCK SECONDS NANOSECONDS". A negative offset wraps, which subtracting it undoes. */
static uint64_t offset_of(char *lines, const char *clock_name)
{
	char *rest = strstr(lines, clock_name);
	uint64_t seconds;

	if (!rest)
		return 0;
	seconds = (uint64_t)strtoll(rest + strlen(clock_name), &rest, 10);
	return seconds * NS_PER_S + strtoull(rest, NULL, 10);
}

void clock_see_through_time_namespace(void)
{
	_cleanup_(byte_vec_done) struct byte_vec text = {};

	if (!shares_namespace_with_children())
		return;
	if (read_file_at(AT_FDCWD, "/proc/self/timens_offsets", KIB, &text) < 0)
		return;
	if (byte_vec_push(&text, '\0') < 0)
		return;
	namespace_monotonic_offset_ns = offset_of(text.items, "monotonic");
	namespace_boot_offset_ns = offset_of(text.items, "boottime");
}
