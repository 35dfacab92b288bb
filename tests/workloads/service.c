/* A service with a steady load. Each line on its input makes it go wrong in one way. */

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define N_WORKERS 3

#ifndef VALIDATION_US
#define VALIDATION_US 100
#endif

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static volatile long validation_us = VALIDATION_US;
static volatile unsigned sink;

static long cpu_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#define SPEND(us)                                                                                                      \
	for (long end = cpu_us() + (us); cpu_us() < end;)                                                              \
		for (int step = 0; step < 20000; step++)                                                               \
	sink++

static FUNCTION void validate(void)
{
	SPEND(validation_us); /* the slow line */
}

static FUNCTION void book(void)
{
	pthread_mutex_lock(&ledger);
	sink++;
	pthread_mutex_unlock(&ledger);
	sink++;
}

static FUNCTION void respond(void)
{
	SPEND(300);
}

static FUNCTION void *serve(void *unused)
{
	for (;;) {
		validate();
		book();
		respond();
		usleep(30000);
	}
	return NULL;
}

int main(void)
{
	char line[32];

	for (int i = 0; i < N_WORKERS; i++)
		pthread_create(&(pthread_t){ 0 }, NULL, serve, NULL);
	while (fgets(line, sizeof(line), stdin)) {
		if (strcmp(line, "slow\n") == 0)
			validation_us = 4000;
		if (strcmp(line, "lock\n") == 0)
			pthread_mutex_lock(&ledger);
	}
	return 0;
}
