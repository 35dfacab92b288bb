/* Code of the shapes that unwinders get wrong. Each scenario runs for 400 ms of CPU time. */

#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "workload.h"

#define MS 400

DEFINE_CHAIN(shapes);

FRAME static int compare(const void *a, const void *b)
{
	for (int i = 0; i < 500; i++)
		__asm__ volatile("");
	return *(const int *)a - *(const int *)b;
}

SCENARIO(sort)
{
	int numbers[500];

	FOR_CPU_MS(MS) {
		for (int i = 0; i < 500; i++)
			numbers[i] = i * 7919 % 500;
		qsort(numbers, 500, sizeof(*numbers), compare);
	}
}

SCENARIO(open_close)
{
	FOR_CPU_MS(MS)
		for (int i = 0; i < 500; i++)
			close(open("/dev/null", O_RDONLY));
}

FRAME static long tiny_leaf(long value)
{
	return value * value % 1009;
}

FRAME static long tiny_caller(long value)
{
	return tiny_leaf(value) + 1;
}

SCENARIO(tiny)
{
	FOR_CPU_MS(MS)
		for (long i = 0, value = 0; i < 100000; i++)
			value = tiny_caller(value);
}

SCENARIO(vdso)
{
	struct timespec now;

	FOR_CPU_MS(MS)
		for (int i = 0; i < 20000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void handler(int number)
{
	shapes_outer(MS);
	NO_TAIL_CALL();
}

SCENARIO(signalled)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

SCENARIO(vforking)
{
	FOR_CPU_MS(MS) {
		pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): the subject of the test

		if (child == 0)
			_exit(EXIT_SUCCESS);
		waitpid(child, NULL, 0);
	}
}

/* An over-aligned local beside alloca() makes gcc describe the frame with expressions. */
SCENARIO(realigned)
{
	_Alignas(256) char aligned[256];
	char *variable = alloca(16 + (arguments[0] != NULL));

	shapes_outer(MS);
	__asm__ volatile("" : : "r"(aligned), "r"(variable) : "memory");
}

FRAME static void recurse(long depth)
{
	char frame[240];

	memset(frame, 0, sizeof(frame));
	if (depth > 1)
		recurse(depth - 1);
	else
		shapes_outer(MS);
	__asm__ volatile("" : : "r"(frame) : "memory");
}

SCENARIO(deep)
{
	recurse(strtol(arguments[0], NULL, 10));
	NO_TAIL_CALL();
}

/* Usage: large_frame touched|untouched|leaf. The kernel's copy stops at the first page that was never touched. */
SCENARIO(large_frame)
{
	char array[100 * 1024];

	if (strcmp(arguments[0], "untouched") != 0)
		memset(array, 1, sizeof(array));
	__asm__ volatile("" : : "r"(array) : "memory");
	if (strcmp(arguments[0], "leaf") == 0)
		spin(MS);
	else
		shapes_outer(MS);
	__asm__ volatile("" : : "r"(array) : "memory");
}

FRAME static void shared(long depth, void (*leaf)(long), long ms)
{
	char frame[240];

	memset(frame, 0, sizeof(frame));
	if (depth > 1)
		shared(depth - 1, leaf, ms);
	else
		leaf(ms);
	__asm__ volatile("" : : "r"(frame) : "memory");
}

DEFINE_CHAIN(left);
DEFINE_CHAIN(right);

FRAME static void left_top(long ms)
{
	shared(400, left_outer, ms);
	NO_TAIL_CALL();
}

FRAME static void right_top(long ms)
{
	shared(400, right_outer, ms);
	NO_TAIL_CALL();
}

/* Usage: taking_turns MS. One deep recursion under two callers in turn. Its leaf tells which caller is true. */
SCENARIO(taking_turns)
{
	long turn_ms = strtol(arguments[0], NULL, 10);

	FOR_CPU_MS(4L * MS) {
		left_top(turn_ms);
		right_top(turn_ms);
	}
}

FRAME static void coroutine(void)
{
	shapes_outer(MS);
	NO_TAIL_CALL();
}

SCENARIO(switched)
{
#ifdef __GLIBC__
	static char stack[64 * 1024];
	ucontext_t ours, theirs;

	getcontext(&theirs);
	theirs.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	theirs.uc_link = &ours;
	makecontext(&theirs, coroutine, 0);
	swapcontext(&ours, &theirs);
#else
	(void)coroutine;
#endif
}

FRAME static void *in_thread(void *unused)
{
	shapes_outer(MS);
	return NULL;
}

SCENARIO(threaded)
{
	pthread_t thread;

	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
}

/* One page fault for each page touched. */
SCENARIO(faults)
{
	size_t size = strtoul(arguments[0], NULL, 10) * 4096;
	volatile char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)pages, size, MADV_NOHUGEPAGE);
	for (size_t offset = 0; offset < size; offset += 4096) {
		pages[offset] = 1;
		for (int i = 0; i < 20000; i++)
			__asm__ volatile("");
	}
}

/* Usage: duty BUSY_MS PERIOD_US SECONDS. The jitter keeps it from falling into step with the sampling clock. */
SCENARIO(duty)
{
	long busy_ms = strtol(arguments[0], NULL, 10), period_us = strtol(arguments[1], NULL, 10);

	for (long left_us = strtol(arguments[2], NULL, 10) * 1000000; left_us > 0; left_us -= period_us) {
		spin(busy_ms);
		usleep((useconds_t)(period_us - busy_ms * 1000 + left_us % 7 * 13));
	}
}

DEFINE_MAIN(ENTRY(sort), ENTRY(open_close), ENTRY(tiny), ENTRY(vdso), ENTRY(signalled), ENTRY(vforking),
	    ENTRY(realigned), ENTRY(deep), ENTRY(large_frame), ENTRY(taking_turns), ENTRY(switched), ENTRY(threaded),
	    ENTRY(faults), ENTRY(duty));
