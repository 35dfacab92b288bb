/* Usage: storm SCENARIO N [ARGUMENT]. Each does one thing N times over, never twice alike. */

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

#include "workload.h"

#define REPEAT(i) for (long i = 0, n_times = strtol(arguments[0], NULL, 10); i < n_times; i++)
#define DEPTH 24

static void run_and_wait(const char *path, const char *n_stacks)
{
	if (fork() == 0) {
		if (path)
			execl(path, path, "stacks", n_stacks, NULL);
		_exit(path ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	wait(NULL);
}

SCENARIO(forks)
{
	REPEAT(i)
		run_and_wait(NULL, NULL);
}

SCENARIO(execs)
{
	REPEAT(i)
		run_and_wait("/proc/self/exe", "1");
}

static void *do_nothing(void *unused)
{
	return NULL;
}

SCENARIO(threads)
{
	pthread_t thread;

	REPEAT(i)
		if (pthread_create(&thread, NULL, do_nothing, NULL) == 0)
			pthread_join(thread, NULL);
}

/* Nothing reports an unmapping, and no address comes twice. */
SCENARIO(mappings)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	REPEAT(i) {
		void *wanted = (char *)0x100000000000 + i * 8192;

		munmap(mmap(wanted, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | (i % 2 ? MAP_ANONYMOUS : 0), fd, 0),
		       4096);
	}
}

/* The argument is a directory for the copies. */
SCENARIO(binaries)
{
	int self = open("/proc/self/exe", O_RDONLY);
	char path[4096];

	REPEAT(i) {
		int copy;

		snprintf(path, sizeof(path), "%s/copy-%d-%ld", arguments[1], getpid(), i);
		copy = open(path, O_WRONLY | O_CREAT | O_EXCL, 0755);
		if (sendfile(copy, self, &(off_t){ 0 }, 1 << 30) < 0 || dprintf(copy, "%s", path) < 0 ||
		    close(copy) < 0)
			err(EXIT_FAILURE, "%s", path);
		run_and_wait(path, "60");
		unlink(path);
	}
}

static void descend(long choices, int depth);

FRAME static void left(long choices, int depth)
{
	descend(choices, depth);
	NO_TAIL_CALL();
}

FRAME static void right(long choices, int depth)
{
	descend(choices, depth);
	NO_TAIL_CALL();
}

FRAME static void descend(long choices, int depth)
{
	if (depth < DEPTH)
		(choices & 1 ? left : right)(choices >> 1, depth + 1);
	else
		for (int i = 0; i < 50000; i++)
			__asm__ volatile("");
	NO_TAIL_CALL();
}

SCENARIO(stacks)
{
	srandom((unsigned)getpid());
	REPEAT(i)
		descend(random(), 0);
}

DEFINE_MAIN(ENTRY(forks), ENTRY(execs), ENTRY(threads), ENTRY(mappings), ENTRY(binaries), ENTRY(stacks));
