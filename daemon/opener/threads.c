#include <malloc.h>
#include <pthread.h>

#include "common/clock.h"
#include "daemon/opener/opener.h"
#include "daemon/roles/confine.h"

/* Threads that are stuck do not count towards the first. */
#define WORKING_THREADS_MAX 16
#define THREADS_MAX 256
#define THREAD_STACK_SIZE (256 * KIB)

#define STUCK_NS (250 * NS_PER_MS)

/* One file that is slow to come says nothing yet about its device. */
#define STUCK_PER_DEVICE_MAX 8

struct request_state {
	uint64_t began_ns; /* 0 while the thread is free */
	uint64_t device;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
static struct request_state states[THREADS_MAX];
static unsigned n_threads = 1, n_busy;
static __thread struct request_state *own_state;

/* On any device, if that is 0. */
static unsigned count_stuck(uint64_t device)
{
	uint64_t now_ns = monotonic_ns();
	unsigned n = 0;

	for (const struct request_state *state = states; state < states + n_threads; state++)
		n += state->began_ns != 0 && now_ns > state->began_ns + STUCK_NS &&
		     (device == 0 || state->device == device);
	return n;
}

int opener_enter_device(struct inode_id inode)
{
	bool is_hung;

	pthread_mutex_lock(&lock);
	own_state->device = pair_key(inode.major, inode.minor);
	is_hung = own_state->device != 0 && count_stuck(own_state->device) >= STUCK_PER_DEVICE_MAX;
	pthread_mutex_unlock(&lock);
	return is_hung ? -ETIMEDOUT : 0;
}

static bool start_thread(void *(*run)(void *), void *userdata)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int r;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	r = pthread_create(&thread, &attributes, run, userdata);
	pthread_attr_destroy(&attributes);
	return r == 0;
}

static void *serve_forever(void *state);

/* Keeps one thread free to take the next request. The last one waits until another is done, or is found stuck. */
static void begin_request(void)
{
	pthread_mutex_lock(&lock);
	while (n_busy + 1 == n_threads && n_busy - count_stuck(0) >= WORKING_THREADS_MAX) {
		uint64_t until_ns = monotonic_ns() + STUCK_NS;

		pthread_cond_clockwait(
			&freed, &lock, CLOCK_MONOTONIC,
			&(struct timespec){ (time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S) });
	}
	*own_state = (struct request_state){ .began_ns = monotonic_ns() };
	if (++n_busy == n_threads && n_threads < THREADS_MAX)
		n_threads += start_thread(serve_forever, &states[n_threads]);
	pthread_mutex_unlock(&lock);
}

static void end_request(void)
{
	pthread_mutex_lock(&lock);
	own_state->began_ns = 0;
	n_busy--;
	pthread_cond_broadcast(&freed);
	pthread_mutex_unlock(&lock);
}

/* One thread at a time, so that it gets all the packets of a request. */
static int receive_request(struct message *message)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
	int r;

	pthread_mutex_lock(&turn);
	r = message_receive(OPENER_LOOP_FD, message);
	pthread_mutex_unlock(&turn);
	return r;
}

static void *serve_forever(void *state)
{
	struct message message = MESSAGE_EMPTY;
	int r;

	own_state = state;
	while ((r = receive_request(&message)) > 0) {
		begin_request();
		opener_serve(&message);
		closep(&message.fd);
		end_request();
	}
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

int opener_main(void)
{
	helper_begin(OPENER_ROLE);
	/* The threads hardly allocate, so a heap for each would be waste. */
	mallopt(M_ARENA_MAX, 1);
	if (confine_opener() == 0 && start_thread(opener_serve_counter_port, NULL))
		serve_forever(&states[0]);
	return EXIT_FAILURE;
}
