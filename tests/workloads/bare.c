/* Assembly without CFI, which a function that has CFI calls. */

#include "workload.h"

void leaf_plain(void), leaf_pushing(void), leaf_framed(void), leaf_moved(void), leaf_spilled(void), leaf_tabled(void),
	leaf_helped(void), leaf_opaque(void);

/* Too much code without CFI to be analysed at once. */
#ifdef FAR
__asm__(".text\n.fill 9 << 20, 1, 0xcc");
#endif

#define LEAF(name, before, after)                                                                                      \
	__asm__(".text\n.p2align 4\n.type " #name ", @function\n" #name ":\n" before                                   \
		"\nmov $200000, %ecx\n1: dec %ecx\njnz 1b\n" after "\nret\n.size " #name ", . - " #name)

LEAF(leaf_plain, "", "");
LEAF(leaf_pushing, "push %rbx\npush %rbp\nsub $24, %rsp\nxor %ebp, %ebp", "add $24, %rsp\npop %rbp\npop %rbx");
LEAF(leaf_framed, "push %rbp\nmov %rsp, %rbp\nsub $40, %rsp\nand $-32, %rsp", "leave");
/* As BLAS kernels do, and as codecs do. */
LEAF(leaf_moved, "push %rbx\npush %rbp\nmov %rsp, %rbx\nsub $200, %rsp\nand $-64, %rsp\nxor %ebp, %ebp",
     "mov %rbx, %rsp\npop %rbp\npop %rbx");
LEAF(leaf_spilled, "push %rbp\nmov %rsp, %rax\nand $-64, %rsp\nsub $128, %rsp\nmov %rax, 64(%rsp)\nxor %eax, %eax",
     "mov 64(%rsp), %rsp\npop %rbp");
LEAF(leaf_tabled, "push %rbx\nmov %rsp, %rbx\nand $-64, %rsp\nlea 2f(%rip), %rax\njmp *%rax\n.p2align 4\n2:",
     "mov %rbx, %rsp\npop %rbx");
/* Its helper leaves alone a register that no function need preserve. */
__asm__(".text\n.p2align 4\n.type leaf_helped, @function\nleaf_helped:\nmov %rsp, %r11\nand $-64, %rsp\n"
	"call leaf_plain\nmov %r11, %rsp\nret\n.size leaf_helped, . - leaf_helped");
/* Nothing short of running it tells where its return address is. */
LEAF(leaf_opaque, "mov %rsp, %rax\nnot %rax\nand $-64, %rsp\nsub $64, %rsp", "not %rax\nmov %rax, %rsp");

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
LEAF_SCENARIO(moved);
LEAF_SCENARIO(spilled);
LEAF_SCENARIO(tabled);
LEAF_SCENARIO(helped);
LEAF_SCENARIO(opaque);

FRAME static void litter(int depth)
{
	if (depth > 0)
		litter(depth - 1);
	NO_TAIL_CALL();
}

/* Its frame is full of dead return addresses. */
FRAME static void over_litter(void)
{
	char unset[512];

	__asm__ volatile("" : : "r"(unset) : "memory");
	spin(200);
	__asm__ volatile("" : : "r"(unset) : "memory");
}

SCENARIO(littered)
{
	litter(40);
	over_litter();
	NO_TAIL_CALL();
}

DEFINE_MAIN(ENTRY(littered), ENTRY(plain), ENTRY(pushing), ENTRY(framed), ENTRY(moved), ENTRY(spilled), ENTRY(tabled),
	    ENTRY(helped), ENTRY(opaque));
