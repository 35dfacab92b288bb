/* Stacks that the kernel's copy does not hold. Each scenario runs a round for each byte that it reads: 'w' to warm up,
 * and anything else for the last. */

#include <pthread.h>
#include <signal.h>

#include "workload.h"

#define WARM_MS 50
#define LAST_MS 200

DEFINE_CHAIN(warm);
DEFINE_CHAIN(last);

FRAME static void rounds(void)
{
	char word;

	for (dprintf(STDOUT_FILENO, "0\n"); read(STDIN_FILENO, &word, 1) == 1 && word == 'w';
	     dprintf(STDOUT_FILENO, "0\n"))
		warm_outer(WARM_MS);
	last_outer(LAST_MS);
	NO_TAIL_CALL();
}

FRAME static void recurse(long depth)
{
	char frame[1000];

	memset(frame, 0, sizeof(frame));
	if (depth > 1)
		recurse(depth - 1);
	else
		rounds();
	__asm__ volatile("" : : "r"(frame) : "memory");
}

/* Usage: deep KIB */
SCENARIO(deep)
{
	recurse(strtol(arguments[0], NULL, 10));
	NO_TAIL_CALL();
}

FRAME static void *in_thread(void *arguments)
{
	deep(arguments);
	return NULL;
}

SCENARIO(threaded)
{
	pthread_t thread;

	pthread_create(&thread, NULL, in_thread, arguments);
	pthread_join(thread, NULL);
}

SCENARIO(untouched)
{
	char array[200 * 1024];

	__asm__ volatile("" : : "r"(array) : "memory");
	rounds();
	__asm__ volatile("" : : "r"(array) : "memory");
}

FRAME static void handler(int number)
{
	rounds();
	NO_TAIL_CALL();
}

SCENARIO(signalled)
{
	static char stack[128 * 1024];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK }, NULL);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

DEFINE_MAIN(ENTRY(deep), ENTRY(threaded), ENTRY(untouched), ENTRY(signalled));
