/* Usage: inlined MS. With -DHOT_PART or -DMAIN_PART, only that half is compiled. The tests find the marked lines. */

#include "workload.h"

void host(long ms);

#ifndef MAIN_PART
INLINE void innermost(void)
{
	__asm__ volatile("mov $200000, %%ecx\n1: dec %%ecx\njnz 1b" : : : "ecx"); /* hot line */
}

INLINE void between(void)
{
	innermost(); /* inner call */
}

__attribute__((noinline)) void host(long ms)
{
	FOR_CPU_MS(ms)
		between(); /* outer call */
}
#endif

#ifndef HOT_PART
int main(int argc, char **argv)
{
	host(strtol(argv[1], NULL, 10)); /* real call */
	return EXIT_SUCCESS;
}
#endif
