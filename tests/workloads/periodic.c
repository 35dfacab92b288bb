/* Usage: periodic PERIOD_US MS. Spends each period in three functions, a third in each. It goes by its own CPU time, as
 * a cgroup's counters do, so other load does not shift its phase. */

#include "workload.h"

#define DEFINE_THIRD(name)                                                                                             \
	FRAME static void name(long until_us)                                                                          \
	{                                                                                                              \
		while (cpu_us() < until_us)                                                                            \
			for (int i = 0; i < 20000; i++)                                                                \
				__asm__ volatile("");                                                                  \
	}                                                                                                              \
	struct timespec

DEFINE_THIRD(first_third);
DEFINE_THIRD(second_third);
DEFINE_THIRD(last_third);

int main(int argc, char **argv)
{
	long period_us, end_us;

	if (argc != 3)
		errx(EXIT_FAILURE, "Usage: periodic PERIOD_US MS");
	period_us = atol(argv[1]);
	end_us = atol(argv[2]) * 1000;
	for (long begin_us = 0; begin_us < end_us; begin_us += period_us) {
		first_third(begin_us + period_us / 3);
		second_third(begin_us + period_us * 2 / 3);
		last_third(begin_us + period_us);
	}
	return EXIT_SUCCESS;
}
