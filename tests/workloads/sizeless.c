/* A library in which hot static code follows an exported label that has no size. */

#include "workload.h"

__asm__(".text\n.globl bare_label\nbare_label: ret\n"
	".globl typed_label\n.type typed_label, %function\ntyped_label: ret");

DEFINE_CHAIN(hidden);

void enter(long ms);

FRAME void enter(long ms)
{
	hidden_outer(ms);
	NO_TAIL_CALL();
}
