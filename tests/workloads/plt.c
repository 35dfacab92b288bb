/* Calls an empty function in a library, which is this file built with -DLIBRARY. */

#include "workload.h"

void empty(void);

#ifdef LIBRARY
void empty(void)
{
}
#else
FRAME static void caller(void)
{
	FOR_CPU_MS(400)
		for (int i = 0; i < 200000; i++)
			empty();
}

int main(void)
{
	caller();
	return 0;
}
#endif
