/* Usage: gaps SECONDS. Reads the clock without pause, under 10 KiB of stack, and prints the microseconds that
 * interrupts took from it. A long gap is another program's turn, or the hypervisor's, and is left out. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define GAP_MIN_NS 1000
#define GAP_MAX_NS 100000
#define DEPTH 20

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long watch(long seconds)
{
	long taken_ns = 0;

	for (long last_ns = now_ns(), left_ns = seconds * 1000000000; left_ns > 0;) {
		long gap_ns = now_ns() - last_ns;

		last_ns += gap_ns;
		if (gap_ns > GAP_MAX_NS)
			continue;
		left_ns -= gap_ns;
		taken_ns += gap_ns > GAP_MIN_NS ? gap_ns : 0;
	}
	return taken_ns;
}

__attribute__((noinline)) static long descend(int depth, long seconds)
{
	volatile char frame[512] = {};

	return (depth > 0 ? descend(depth - 1, seconds) : watch(seconds)) + frame[0];
}

int main(int argc, char **argv)
{
	return argc != 2 || printf("%ld\n", descend(DEPTH, strtol(argv[1], NULL, 10)) / 1000) < 0;
}
