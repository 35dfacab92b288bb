#include "daemon/roles/usage.h"

#include <sys/resource.h>

#include "common/clock.h"
#include "common/io.h"

uint64_t process_cpu_ns(pid_t pid)
{
	clockid_t clock;

	if (pid <= 0 || clock_getcpuclockid(pid, &clock) != 0)
		return 0;
	return clock_ns(clock);
}

void usage_add_process(struct usage_totals *totals, pid_t pid)
{
	uint64_t page_size = (uint64_t)getpagesize();
	uint64_t resident_pages, file_pages;
	char line[128], *rest;

	totals->cpu_ns += process_cpu_ns(pid);

	/* statm takes no lock. Its first three numbers are the size, the resident pages and those of them in files. */
	if (read_line(line, sizeof(line), "/proc/%d/statm", pid) < 0)
		return;
	rest = strchr(line, ' ');
	if (!rest)
		return;
	resident_pages = strtoull(rest, &rest, 10);
	file_pages = strtoull(rest, NULL, 10);
	totals->resident_bytes += resident_pages * page_size;
	totals->anonymous_bytes += (resident_pages - MIN(file_pages, resident_pages)) * page_size;
}

uint64_t usage_ended_children_cpu_ns(void)
{
	struct rusage usage = {};
	struct timeval sum;

	getrusage(RUSAGE_CHILDREN, &usage);
	timeradd(&usage.ru_utime, &usage.ru_stime, &sum);
	return (uint64_t)sum.tv_sec * NS_PER_S + (uint64_t)sum.tv_usec * NS_PER_US;
}
