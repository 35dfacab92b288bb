/* A small program with frames of every shape. From the innermost it writes its pc, its stack pointer and its frame
 * pointer, as 64-bit words, and then its stack. That is a static one, so the bytes are the same each time. */

#include <stdint.h>

#define SEPARATE __attribute__((noinline))

static volatile int work = 3;

#if __STDC_HOSTED__
#include <ucontext.h>
#include <unistd.h>

/* The program lies below this, and the libraries above. */
#define LIBRARIES_START 0x40000000

extern char _start[];
static uintptr_t stack[8192];

SEPARATE static int write_state(void)
{
	uintptr_t *sp = __builtin_dwarf_cfa(), *end = stack + sizeof(stack) / sizeof(*stack);
	uint64_t state[] = { (uintptr_t)__builtin_return_address(0), (uintptr_t)sp,
			     *(uintptr_t *)__builtin_frame_address(0) };

	/* The outermost function then seems to have been called by the entry code. */
	for (uintptr_t *word = sp; word < end; word++)
		*word = *word < LIBRARIES_START ? *word : (uintptr_t)_start + 8;
	_exit(write(STDOUT_FILENO, state, sizeof(state)) < 0 ||
	      write(STDOUT_FILENO, sp, (size_t)(end - sp) * sizeof(*sp)) < 0);
}
#else
int write_state(void);
#endif

static int (*volatile innermost)(void) = write_state;

SEPARATE static int with_cases(int n)
{
	switch (n) {
	case 0:
		return work * 7;
	case 1:
		return innermost() ^ work;
	case 2:
		return work / n + innermost() * 3;
	case 3:
		return innermost() + n;
	case 4:
		return work << 2;
	default:
		return -1;
	}
}

SEPARATE static int with_aligned_frame(int n)
{
	volatile int aligned __attribute__((aligned(64))) = n;
	volatile char *sized = __builtin_alloca((unsigned)n);

	*sized = (char)with_cases(aligned);
	return *sized;
}

SEPARATE static int with_saved_registers(int n)
{
	int a = work, b = work, c = work;

	return (n > 0 ? with_saved_registers(n - 1) : with_aligned_frame(work)) * a + b * work - c;
}

SEPARATE static void with_large_frame(void)
{
	volatile int buffer[40];

	buffer[work] = with_saved_registers(work);
	work = buffer[work];
}

#ifdef __x86_64__
/* Rules that compilers do not write: a signal's trampoline, a CFA in the red zone, and arithmetic with a branch. */
__asm__(".text\n"
	".cfi_startproc; .cfi_signal_frame; .cfi_escape 0x0f, 3, 0x77, 16, 0x06; .cfi_escape 0x10, 16, 2, 0x77, 8\n"
	"nop; mov $15, %rax; syscall; .cfi_endproc\n"
	".cfi_startproc; .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8; .cfi_register %rbx, %r12\n"
	".fill 8, 1, 0x90; ret; .cfi_endproc\n"
	".cfi_startproc; .cfi_val_offset %rbp, 16\n"
	".cfi_escape 0x0f, 16, 0x77, 0, 0x34, 0x12, 0x14, 0x28, 1, 0, 0x1f, 0x16, 0x22, 0x31, 0x1e, 0x19, 0x96, 0x22\n"
	".fill 8, 1, 0x90; ret; .cfi_endproc\n");
#elif defined(__aarch64__)
/* A signal's trampoline. */
__asm__(".text; nop; mov x8, #139; svc #0");
#endif

int main(void)
{
#if __STDC_HOSTED__
	static ucontext_t context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&context, with_large_frame, 0);
	return setcontext(&context);
#else
	with_large_frame();
	return work;
#endif
}
