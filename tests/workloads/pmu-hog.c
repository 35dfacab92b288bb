/* Usage: pmu-hog COMMAND... Runs the command while pinned events hold every counter of CPU 0 that can count
 * instructions, as the NMI watchdog holds one. */

#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "workload.h"

/* More than any PMU has. Those that do not fit are never put on it. */
#define N_EVENTS 32

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr), .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_INSTRUCTIONS, .pinned = 1
	};

	if (argc < 2)
		errx(EXIT_FAILURE, "Usage: pmu-hog COMMAND...");
	for (int i = 0; i < N_EVENTS; i++)
		if (syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0)
			err(EXIT_FAILURE, "perf_event_open");
	execvp(argv[1], argv + 1);
	err(EXIT_FAILURE, "%s", argv[1]);
}
