#include "common/clock.h"

#include <fcntl.h>

#include "common/io.h"

uint64_t namespace_monotonic_offset_ns, namespace_boot_offset_ns;

/* The offsets shown are those of our children's namespace, which need not be ours. */
static bool shares_namespace_with_children(void)
{
	char ours[64] = "", theirs[64] = "";

	return readlink("/proc/self/ns/time", ours, sizeof(ours) - 1) > 0 &&
	       readlink("/proc/self/ns/time_for_children", theirs, sizeof(theirs) - 1) > 0 && streq(ours, theirs);
}

/* The lines are "CLOCK SECONDS NANOSECONDS". */
static uint64_t offset_of(char *lines, const char *clock)
{
	char *rest = strstr(lines, clock);
	uint64_t seconds = rest ? (uint64_t)strtoll(rest + strlen(clock), &rest, 10) : 0;

	return rest ? seconds * NS_PER_S + strtoull(rest, NULL, 10) : 0;
}

void clock_see_through_time_namespace(void)
{
	_cleanup_(byte_vec_done) struct byte_vec text = {};

	if (!shares_namespace_with_children() || read_file_at(AT_FDCWD, "/proc/self/timens_offsets", KIB, &text) < 0 ||
	    byte_vec_push(&text, '\0') < 0)
		return;
	namespace_monotonic_offset_ns = offset_of(text.items, "monotonic");
	namespace_boot_offset_ns = offset_of(text.items, "boottime");
}
