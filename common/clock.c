#include "common/clock.h"

#include "common/io.h"

uint64_t time_namespace_offset_ns;

/* The offsets shown are those of our children's namespace, which need not be ours. */
static bool shares_namespace_with_children(void)
{
	char ours[64] = "", theirs[64] = "";

	return readlink("/proc/self/ns/time", ours, sizeof(ours) - 1) > 0 &&
	       readlink("/proc/self/ns/time_for_children", theirs, sizeof(theirs) - 1) > 0 && streq(ours, theirs);
}

void clock_see_through_time_namespace(void)
{
	char line[128], *rest;

	/* "monotonic SECONDS NANOSECONDS" */
	if (!shares_namespace_with_children() || read_line(line, sizeof(line), "/proc/self/timens_offsets") < 0 ||
	    !(rest = strchr(line, ' ')))
		return;
	time_namespace_offset_ns = (uint64_t)strtoll(rest, &rest, 10) * NS_PER_S;
	time_namespace_offset_ns += strtoull(rest, NULL, 10);
}
