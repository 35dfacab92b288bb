#include "daemon/loop/thread.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>

#include "common/macro.h"
#include "daemon/roles/confine.h"

/* On the starter's stack, and so gone once `is_confined` is posted. */
struct launch {
	struct thread_settings settings;
	void (*run)(void *userdata);
	void *userdata;
	sem_t is_confined;
	int error;
};

static void *begin(void *argument)
{
	struct launch *launch = argument;
	void (*run)(void *) = launch->run;
	void *userdata = launch->userdata;
	int r = launch->settings.may_lock_memory ? confine_to_locking_memory() : confine_drop_capabilities();

	prctl(PR_SET_NAME, launch->settings.name);
	launch->error = r;
	sem_post(&launch->is_confined);
	if (r == 0)
		run(userdata);
	return NULL;
}

int thread_start(struct thread_settings settings, void (*run)(void *userdata), void *userdata)
{
	struct launch launch = { .settings = settings, .run = run, .userdata = userdata };
	sigset_t all, before;
	pthread_t thread;
	int r;

	sem_init(&launch.is_confined, false, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	r = pthread_create(&thread, NULL, begin, &launch);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r != 0)
		return -r;
	pthread_detach(thread);
	TEMP_FAILURE_RETRY(sem_wait(&launch.is_confined));
	return launch.error;
}
