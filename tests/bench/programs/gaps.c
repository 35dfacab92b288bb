/* Usage: gaps SECONDS. Reads the clock without pause, under 10 KiB of stack, and prints when each interruption began
 * and how long it took, in nanoseconds. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define GAP_MIN_NS 1000
#define GAPS_MAX 100000
#define DEPTH 20

static struct gap {
	long begin_ns, length_ns;
} gaps[GAPS_MAX];

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long watch(long seconds)
{
	long n_gaps = 0;

	for (long last_ns = now_ns(), end_ns = last_ns + seconds * 1000000000; last_ns < end_ns && n_gaps < GAPS_MAX;) {
		long gap_ns = now_ns() - last_ns;

		if (gap_ns > GAP_MIN_NS)
			gaps[n_gaps++] = (struct gap){ last_ns, gap_ns };
		last_ns += gap_ns;
	}
	return n_gaps;
}

__attribute__((noinline)) static long descend(int depth, long seconds)
{
	volatile char frame[512] = {};

	return (depth > 0 ? descend(depth - 1, seconds) : watch(seconds)) + frame[0];
}

int main(int argc, char **argv)
{
	long n_gaps = argc == 2 ? descend(DEPTH, strtol(argv[1], NULL, 10)) : 0;

	for (const struct gap *gap = gaps; gap < gaps + n_gaps; gap++)
		printf("%ld %ld\n", gap->begin_ns, gap->length_ns);
	return argc != 2;
}
