/* Two functions that a linker can fold into one. */

#include "workload.h"

FRAME void count_apples(void)
{
	spin(100);
}

FRAME void count_pears(void)
{
	spin(100);
}

int main(void)
{
	count_apples();
	count_pears();
	return EXIT_SUCCESS;
}
