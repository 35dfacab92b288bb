/* A JIT in miniature. Its stubs call the C function that they are given, or spin by themselves.
 * With -DEXPORT=SYMBOL and -rdynamic it passes for the runtime that exports that symbol. */

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

#define MS 200

#ifdef EXPORT
int EXPORT;
__asm__(".text\n.fill 2000000, 1, 0x90");
#endif

typedef void (*stub)(long ms, void (*callee)(long));

DEFINE_CHAIN(even);
DEFINE_CHAIN(odd);

/* push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret */
static const char framed[] = "\x55\x48\x89\xe5\xff\xd6\x5d\xc3";
/* As Python's: sub $8, %rsp; call *%rsi; add $8, %rsp; ret */
static const char trampoline[] = "\x48\x83\xec\x08\xff\xd6\x48\x83\xc4\x08\xc3";
/* mov $0x1030d40, %ecx; 1: dec %ecx; jnz 1b; ret */
static const char frameless[] = "\xb9\x40\x0d\x03\x01\xff\xc9\x75\xfc\xc3";

/* push %rbx; push %r12; push %r13; call *%rsi; lea 24(%rsp), %rdx; mov %rdx, %rsp; ret */
static const char pushing[] = "\x53\x41\x54\x41\x55\xff\xd6\x48\x8d\x54\x24\x18\x48\x89\xd4\xc3";
/* push %rbx; mov %rsp, %rbx; and $-64, %rsp; push %rbp; push %rbp; mov %rsi, %rbp; call *%rbp; pop %rbp;
 * mov %rbx, %rsp; pop %rbx; ret */
static const char realigning[] = "\x53\x48\x89\xe3\x48\x83\xe4\xc0\x55\x55\x48\x89\xf5\xff\xd5\x5d\x48\x89\xdc\x5b\xc3";
/* push %rbx; push %r12; push %r13; call *%rsi; push $12; pop %rdx; lea (%rsp, %rdx, 2), %rsp; ret */
static const char opaque[] = "\x53\x41\x54\x41\x55\xff\xd6\x6a\x0c\x5a\x48\x8d\x24\x54\xc3";

static const char *bytes_of(const char *kind)
{
	const char *const stubs[][2] = { { "trampoline", trampoline },
					 { "frameless", frameless },
					 { "pushing", pushing },
					 { "realigning", realigning },
					 { "opaque", opaque } };

	for (size_t i = 0; i < sizeof(stubs) / sizeof(*stubs); i++)
		if (strcmp(kind, stubs[i][0]) == 0)
			return stubs[i][1];
	return framed;
}

static stub generate(const char *kind, int fd)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
	const char *bytes = bytes_of(kind);

	if (code == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	/* The file is then newer than its mapping, by more than a tick of the clock that stamps it. */
	if (fd >= 0)
		usleep(20000);
	return (stub)memcpy(code, bytes, strlen(bytes) + 1);
}

FRAME static void run_stub(stub code, long ms, void (*callee)(long))
{
	FOR_CPU_MS(ms)
		code(ms, callee);
}

static void reveal_jitdump(int fd)
{
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		err(EXIT_FAILURE, "jitdump");
}

/* Usage: rounds KIND. Tells the stub's address before each round, for the test to announce. Even and odd rounds call
 * different functions. */
SCENARIO(rounds)
{
	int fd = strcmp(arguments[0], "memfd") == 0 ? memfd_create("code", 0) : -1;
	stub code;

	if (fd >= 0 && ftruncate(fd, 4096) < 0)
		err(EXIT_FAILURE, "memfd");
	code = generate(arguments[0], fd);
	for (int round = 0;; round++) {
		rendezvous((long)code);
		run_stub(code, MS, round % 2 ? odd_outer : even_outer);
	}
}

static void write_load(FILE *dump, stub code, const char *name)
{
	struct timespec now;
	static const char padding[5000];

	clock_gettime(CLOCK_MONOTONIC, &now);
	const uint64_t fields[] = { (56 + strlen(name) + 1 + sizeof(padding)) << 32,
				    (uint64_t)(now.tv_sec * 1000000000 + now.tv_nsec),
				    0,
				    (uintptr_t)code,
				    (uintptr_t)code,
				    sizeof(padding),
				    0 };

	fwrite(fields, sizeof(fields), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(padding, sizeof(padding), 1, dump);
}

/* Usage: churn map|dump|buffered MS. One address is announced as "even" and "odd" in turn, for so long each. */
SCENARIO(churn)
{
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header) };
	int is_map = strcmp(arguments[0], "map") == 0, is_buffered = strcmp(arguments[0], "buffered") == 0;
	long ms = strtol(arguments[1], NULL, 10);
	stub code = generate("framed", -1);
	static char path[64], buffer[1 << 20];
	FILE *file;

	snprintf(path, sizeof(path), is_map ? "/tmp/perf-%d.map" : "jit-%d.dump", getpid());
	file = fopen(path, "w+");
	if (!file)
		err(EXIT_FAILURE, "%s", path);
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	if (!is_map) {
		fwrite(header, sizeof(header), 1, file);
		reveal_jitdump(fileno(file));
	}
	for (long turn = 0; turn < 600 / ms; turn++) {
		if (is_map)
			fprintf(file, "%lx 10 %s\n", (unsigned long)code, turn % 2 ? "odd" : "even");
		else
			write_load(file, code, turn % 2 ? "odd" : "even");
		if (!is_buffered || turn == 0)
			fflush(file);
		run_stub(code, ms, turn % 2 ? odd_outer : even_outer);
	}
	fclose(file);
}

/* Runs the stub whose instructions do not tell its frame, with the unwind record that does. */
SCENARIO(described)
{
	static const char eh_frame[] = "\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0"
				       "\x1c\0\0\0\x1c\0\0\0\0\0\0\0\x0f\0\0\0\0"
				       "\x41\x0e\x10\x83\x02\x42\x0e\x18\x42\x0e\x20\x49\x0e\x08\0\0\0\0";
	const uint64_t fields[] = { 4 | (40 + sizeof(eh_frame)) << 32, 0, sizeof(eh_frame), 0, 0 };
	const uint32_t header[10] = { 0x4a695444, 1, sizeof(header) };
	stub code = generate("opaque", -1);
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	file = fopen(path, "w+");
	if (!file)
		err(EXIT_FAILURE, "%s", path);
	fwrite(header, sizeof(header), 1, file);
	fwrite(fields, sizeof(fields), 1, file);
	fwrite(eh_frame, sizeof(eh_frame), 1, file);
	write_load(file, code, "described");
	fflush(file);
	reveal_jitdump(fileno(file));
	run_stub(code, 3L * MS, even_outer);
	fclose(file);
}

/* Usage: APPEND=early|late [UNSEEN=MS] reborn. Announces a stub and runs it, or with UNSEEN only waits. Then it
 * executes itself and runs another at the same address unannounced, appending to the map before or after it
 * first does. */
SCENARIO(reborn)
{
	void *place = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	const char *unseen_ms = getenv("UNSEEN");
	char path[64];
	int fd;

	memcpy(place, framed, sizeof(framed));
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (!arguments[0]) {
		dprintf(fd, "10000000 10 even\n");
		if (unseen_ms)
			usleep((useconds_t)strtol(unseen_ms, NULL, 10) * 1000);
		else
			run_stub((stub)place, MS, even_outer);
		execl("/proc/self/exe", "toy", "reborn", getenv("APPEND"), NULL);
		err(EXIT_FAILURE, "Cannot execute itself");
	}
	if (strcmp(arguments[0], "late") == 0)
		run_stub((stub)place, MS, odd_outer);
	dprintf(fd, "20000000 10 elsewhere\n");
	run_stub((stub)place, MS, odd_outer);
}

/* Tells the addresses of two stubs and forks. The child runs the first at once, and the second at the test's word. */
SCENARIO(forked)
{
	stub early = generate("framed", -1), late = generate("framed", -1);

	rendezvous((long)early);
	if (fork() != 0) {
		wait(NULL);
		return;
	}
	run_stub(early, MS, even_outer);
	rendezvous((long)late);
	run_stub(late, MS, odd_outer);
}

DEFINE_MAIN(ENTRY(forked), ENTRY(rounds), ENTRY(churn), ENTRY(described), ENTRY(reborn));
