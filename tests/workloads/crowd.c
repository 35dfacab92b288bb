/* Usage: crowd N MS LIBRARY...
 * N processes each load all the libraries. After a rendezvous each spins in one of them, and they stay through a second
 * rendezvous. They take turns, or they would starve profd of CPU time. */

#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

static struct {
	pthread_barrier_t barrier;
	sem_t turn;
} * shared;

static void share_among(unsigned count)
{
	pthread_barrierattr_t attributes;

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &attributes, count);
	sem_init(&shared->turn, 1, 1);
}

static void meet(int is_parent)
{
	pthread_barrier_wait(&shared->barrier);
	if (is_parent)
		rendezvous(0);
	pthread_barrier_wait(&shared->barrier);
}

FRAME static void member(char **libraries, int own, long ms)
{
	sem_wait(&shared->turn);
	for (char **library = libraries; *library; library++)
		run_library(*library, 0);
	sem_post(&shared->turn);
	meet(0);
	sem_wait(&shared->turn);
	run_library(libraries[own], ms);
	sem_post(&shared->turn);
	meet(0);
}

int main(int argc, char **argv)
{
	int n = (int)strtol(argv[1], NULL, 10);

	share_among((unsigned)n + 1);
	for (int i = 0; i < n; i++)
		if (fork() == 0) {
			member(argv + 3, i % (argc - 3), strtol(argv[2], NULL, 10));
			_exit(EXIT_SUCCESS);
		}
	meet(1);
	meet(1);
	while (wait(NULL) > 0)
		;
	return EXIT_SUCCESS;
}
