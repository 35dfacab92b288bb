/* Spins in .text, and then in a section that the linker is told to put far away. */

#include "workload.h"

DEFINE_CHAIN(near);

FRAME __attribute__((section("distant"))) static void far_away(long ms)
{
	near_outer(ms);
	spin(ms);
}

int main(void)
{
	far_away(100);
	return 0;
}
