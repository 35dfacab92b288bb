/* Usage: periodic PERIOD_US MS. Spends each period in three functions, a third in each. It goes by a cpu-clock counter,
 * which stops when a cgroup's counters do, so other load does not shift its phase. CPU time would lack stolen time. */

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "workload.h"

static int counter;

INLINE long counted_us(void)
{
	uint64_t ns;

	if (read(counter, &ns, sizeof(ns)) != sizeof(ns))
		err(EXIT_FAILURE, "cpu-clock");
	return (long)(ns / 1000);
}

#define DEFINE_THIRD(name)                                                                                             \
	FRAME static void name(long until_us)                                                                          \
	{                                                                                                              \
		while (counted_us() < until_us)                                                                        \
			for (int i = 0; i < 20000; i++)                                                                \
				__asm__ volatile("");                                                                  \
	}                                                                                                              \
	struct timespec

DEFINE_THIRD(first_third);
DEFINE_THIRD(second_third);
DEFINE_THIRD(last_third);

/* Each context switch shifts the phase by some microseconds. With autogroups, sessions share a CPU by niceness of their
 * own. */
static void avoid_preemption(void)
{
	int fd;

	setpriority(PRIO_PROCESS, 0, -20);
	if (setsid() < 0)
		return;
	fd = open("/proc/self/autogroup", O_WRONLY);
	if (fd < 0)
		return;
	dprintf(fd, "-20");
	close(fd);
}

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK };
	long period_us, end_us;

	if (argc != 3)
		errx(EXIT_FAILURE, "Usage: periodic PERIOD_US MS");
	period_us = atol(argv[1]);
	end_us = atol(argv[2]) * 1000;
	avoid_preemption();
	counter = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	for (long begin_us = 0; begin_us < end_us; begin_us += period_us) {
		first_third(begin_us + period_us / 3);
		second_third(begin_us + period_us * 2 / 3);
		last_third(begin_us + period_us);
	}
	return EXIT_SUCCESS;
}
