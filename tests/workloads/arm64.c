/* What only arm64 has: mostly assembly without CFI, in the file and as generated code. Its caller has CFI. */

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "workload.h"

#define MS 150

typedef void (*routine)(long ms, void (*callee)(long));

DEFINE_CHAIN(called);

#define LOOP "mov x9, #20000\n1: subs x9, x9, #1\nb.ne 1b\n"

#define ROUTINE(name, body)                                                                                            \
	void name(long ms, void (*callee)(long));                                                                      \
	__asm__(".text\n.p2align 4\n.type " #name ", %function\n" #name ":\n" body "\nret\n.size " #name ",.-" #name)

ROUTINE(asm_plain, LOOP);
/* The assembler marks the data with the symbol $d, and what follows with $x. */
ROUTINE(asm_data, "b 2f\n.word 0xd10083ff\n2:" LOOP);
ROUTINE(asm_scratch, "stp x19, x30, [sp, #-32]!\nmov x30, #1\n" LOOP "ldp x19, x30, [sp], #32");
ROUTINE(asm_aligned, "stp x29, x30, [sp, #-48]!\nmov x29, sp\nsub x9, sp, #64\nand sp, x9, #-64\nblr x1\n"
		     "mov sp, x29\nldp x29, x30, [sp], #48");
/* As Python's. */
ROUTINE(asm_trampoline, "stp x29, x30, [sp, #-16]!\nmov x29, sp\nblr x1\nldp x29, x30, [sp], #16");
/* Only its frame record leads to its caller, and that is not at the top of its frame. */
ROUTINE(asm_opaque, "stp x29, x30, [sp, #-48]!\nmov x29, sp\nstp xzr, xzr, [sp, #16]\nstp xzr, xzr, [sp, #32]\n"
		    "blr x1\nmov x9, sp\nmov sp, x9\nldp x29, x30, [sp], #48");

FRAME static void middle(routine code)
{
	FOR_CPU_MS(MS)
		code(MS, called_outer);
}

static routine find(const char *name)
{
	static const struct {
		const char *name;
		routine code;
	} routines[] = { { "plain", asm_plain },     { "data", asm_data },     { "scratch", asm_scratch },
			 { "aligned", asm_aligned }, { "opaque", asm_opaque }, { "trampoline", asm_trampoline } };

	for (size_t i = 0; i < sizeof(routines) / sizeof(*routines); i++)
		if (strcmp(routines[i].name, name) == 0)
			return routines[i].code;
	errx(EXIT_FAILURE, "Unknown routine.");
}

/* Usage: in_file ROUTINE */
SCENARIO(in_file)
{
	middle(find(arguments[0]));
	NO_TAIL_CALL();
}

/* Usage: generated ROUTINE. Runs a copy, which a perf map calls "copy". */
SCENARIO(generated)
{
	const size_t size = 64;
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	if (code == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	memcpy(code, (const void *)find(arguments[0]), size);
	__builtin___clear_cache(code, code + size);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	dprintf(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600), "%lx %zx copy\n", (unsigned long)code, size);
	middle((routine)code);
	middle((routine)code);
	NO_TAIL_CALL();
}

static void *do_nothing(void *unused)
{
	return NULL;
}

SCENARIO(spawning)
{
	pthread_t thread;

	FOR_CPU_MS(4 * MS) {
		pthread_create(&thread, NULL, do_nothing, NULL);
		pthread_join(thread, NULL);
	}
}

/* One signature in 128 is zero, and each depth of the stack gives another. */
FRAME static int count_signed(int depth)
{
	const unsigned long *record = __builtin_frame_address(0);
	int n_deeper = depth > 1 ? count_signed(depth - 1) : 0;

	NO_TAIL_CALL();
	return n_deeper + (record[1] != (unsigned long)__builtin_return_address(0));
}

/* Tells whether this CPU and this build really sign return addresses. */
SCENARIO(signs)
{
	puts(count_signed(8) > 0 ? "signed" : "unsigned");
	NO_TAIL_CALL();
}

DEFINE_MAIN(ENTRY(in_file), ENTRY(generated), ENTRY(spawning), ENTRY(signs));
