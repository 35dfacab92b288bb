/* Assembly without CFI, which a function that has CFI calls. */

#include "workload.h"

void leaf_plain(void), leaf_pushing(void), leaf_framed(void), leaf_opaque(void);

#define LEAF(name, before, after)                                                                                      \
	__asm__(".text\n.p2align 4\n.type " #name ", @function\n" #name ":\n" before                                   \
		"\nmov $200000, %ecx\n1: dec %ecx\njnz 1b\n" after "\nret\n.size " #name ", . - " #name)

LEAF(leaf_plain, "", "");
LEAF(leaf_pushing, "push %rbx\npush %rbp\nsub $24, %rsp\nxor %ebp, %ebp", "add $24, %rsp\npop %rbp\npop %rbx");
LEAF(leaf_framed, "push %rbp\nmov %rsp, %rbp\nsub $40, %rsp\nand $-32, %rsp", "leave");
/* Nothing short of running it tells where its return address is. */
LEAF(leaf_opaque, "mov %rsp, %rax\nand $-64, %rsp\nsub $64, %rsp", "mov %rax, %rsp");

FRAME static void middle(void (*leaf)(void))
{
	FOR_CPU_MS(200)
		leaf();
}

#define LEAF_SCENARIO(name)                                                                                            \
	SCENARIO(name)                                                                                                 \
	{                                                                                                              \
		middle(leaf_##name);                                                                                   \
		NO_TAIL_CALL();                                                                                        \
	}                                                                                                              \
	struct scenario

LEAF_SCENARIO(plain);
LEAF_SCENARIO(pushing);
LEAF_SCENARIO(framed);
LEAF_SCENARIO(opaque);

DEFINE_MAIN(ENTRY(plain), ENTRY(pushing), ENTRY(framed), ENTRY(opaque));
