/* perf-host: the kernel's side of perf events, as a table of operations.
 * Counters touch the kernel only through it. So the daemon can have the opener open them, and a test can replace the
 * kernel altogether, descriptors included. */
#pragma once

#include <linux/perf_event.h>

#include "common/macro.h"

/* Those that return a number return -errno on failure. */
struct perf_host {
	int (*open)(void *userdata, const struct perf_event_attr *attr, const char *cgroup, unsigned cpu, int group_fd);
	int (*map)(void *userdata, int fd, size_t size, void **ret); /* -EPERM beyond the limits on locked memory */
	void (*unmap)(void *userdata, void *pages, size_t size);
	int (*control)(void *userdata, int fd, unsigned long request, uintptr_t argument); /* ioctl() */
	ssize_t (*read)(void *userdata, int fd, void *buffer, size_t size);

	/* The last close of a counter waits for the kernel's RCU, which the event loop must not. So the loop's own
	 * calls go to close_later(). The other is for counters_open(), which runs before the loop or in a thread. */
	void (*close)(int fd);
	void (*close_later)(int fd);

	void *userdata;
	const char *cgroup; /* the directory that counters are confined to, or NULL for the whole machine */
};

/* A cgroup runs kernel code that others have loaded, so the counter that reports it is never confined. */
static inline int perf_host_open(const struct perf_host *host, const struct perf_event_attr *attr, unsigned cpu,
				 int group_fd)
{
	return host->open(host->userdata, attr, attr->ksymbol ? NULL : host->cgroup, cpu, group_fd);
}

/* The real kernel, apart from open(), which takes privileges that only the opener has. Its close_later() waits. */
extern const struct perf_host perf_host_real;
