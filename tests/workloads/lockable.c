/* Prints how many rings of 16 pages and a header the limits on locked memory leave room for. It samples nothing. */

#include <err.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RINGS_MAX 1000

int main(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = PERF_COUNT_SW_DUMMY, .disabled = 1
	};
	int n_rings = 0;

	for (; n_rings < RINGS_MAX; n_rings++) {
		int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

		if (fd < 0)
			err(EXIT_FAILURE, "perf_event_open");
		if (mmap(NULL, 17 * (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED)
			continue;
		if (errno != EPERM)
			err(EXIT_FAILURE, "mmap");
		break;
	}
	printf("%d\n", n_rings);
	return EXIT_SUCCESS;
}
