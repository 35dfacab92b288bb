/* Usage: chain MS [PROGRAM [ARGUMENT]...]
 * Spins in NAME_inner, then executes the program if there is one. A negative time waits for the test first. It also
 * works as a library, through enter(). -DPADDING puts megabytes of code in front. -DLINGER waits for the test
 * afterwards. */

#include "workload.h"

#ifndef NAME
#define NAME chain
#endif

#ifdef PADDING
__asm__(".text\n.fill 5000000, 1, 0x90");
#endif

DEFINE_CHAIN(NAME);

void enter(long ms);

FRAME void enter(long ms)
{
	OUTER(NAME)(ms);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	long ms = strtol(argv[1], NULL, 10);

	if (ms < 0)
		rendezvous(0);
	OUTER(NAME)(labs(ms));
#ifdef LINGER
	rendezvous(0);
#endif
	if (argc > 2)
		execv(argv[2], argv + 2);
	return argc > 2;
}
