/* Usage: wander MS DEPTH
 * Takes a random way through 64 functions again and again, so that nearly every sample has a stack of its own. */

#include "workload.h"

#define EIGHT(each, n) each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define ALL(each)                                                                                                      \
	EIGHT(each, 0)                                                                                                 \
	EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4) EIGHT(each, 5) EIGHT(each, 6) EIGHT(each, 7)

static void (*ways[64])(long depth);
static unsigned long state = 1;

INLINE void go_on(long depth)
{
	state = state * 6364136223846793005UL + 1442695040888963407UL;
	if (depth > 0)
		ways[state >> 58](depth - 1);
	for (int i = 0; depth == 0 && i < 20000; i++)
		__asm__ volatile("");
	NO_TAIL_CALL();
}

#define DEFINE_WAY(n)                                                                                                  \
	FRAME static void way_##n(long depth)                                                                          \
	{                                                                                                              \
		go_on(depth);                                                                                          \
	}
#define LIST_WAY(n) ways[0##n] = way_##n;

ALL(DEFINE_WAY)

int main(int argc, char **argv)
{
	ALL(LIST_WAY)
	FOR_CPU_MS(strtol(argv[1], NULL, 10))
		go_on(strtol(argv[2], NULL, 10));
	return EXIT_SUCCESS;
}
