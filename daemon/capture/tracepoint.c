#include "daemon/capture/tracepoint.h"

#include "common/io.h"
#include "common/parse.h"

/* Every tracefs has this file. */
static bool is_mounted(const char *sysfs, const char *mount)
{
	char line[32];

	return read_line(line, sizeof(line), "%s/%s/events/header_page", sysfs, mount) == 0;
}

int tracepoint_read_id(const char *sysfs, const char *system, const char *name, uint64_t *ret)
{
	static const char *const mounts[] = { "kernel/tracing", "kernel/debug/tracing" };

	ARRAY_FOREACH(mount, mounts) {
		char line[32];
		int r = read_line(line, sizeof(line), "%s/%s/events/%s/%s/id", sysfs, *mount, system, name);

		if (r == -ENOENT && !is_mounted(sysfs, *mount))
			continue;
		if (r < 0)
			return r;
		return parse_u64(line, ret);
	}
	return -ENODEV;
}
