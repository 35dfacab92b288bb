// go:build cgo

/* A Go file that exports a function may not define any in C. */

#include <pthread.h>

void calledBack(void);
void c_calls_back(void);
void c_starts_thread(void);

__attribute__((noipa)) static void c_middle(void)
{
	calledBack();
	__asm__ volatile("");
}

void c_calls_back(void)
{
	c_middle();
	__asm__ volatile("");
}

static void *c_thread(void *unused)
{
	c_calls_back();
	return unused;
}

void c_starts_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, c_thread, NULL) == 0)
		pthread_join(thread, NULL);
}
