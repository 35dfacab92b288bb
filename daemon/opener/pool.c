#include "daemon/opener/pool.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/timerfd.h>

#include "common/clock.h"
#include "daemon/roles/bundle.h"
#include "daemon/roles/protocol.h"

/* Threads that are stuck do not count towards the first. */
#define WORKING_THREADS_MAX 16
#define THREADS_MAX 256
#define THREAD_STACK_SIZE (256 * KIB)

#define STUCK_NS (250 * NS_PER_MS)

/* One file that is slow to come says nothing yet about its device. */
#define STUCK_PER_DEVICE_MAX 8

/* For how long a request, or an answer, may wait for the others of its bundle. With the loop's beat of 90 ms, a new
 * process is still read within 100 ms. */
#define PATIENCE_NS (2 * NS_PER_MS)

struct pool_thread {
	uint64_t began_ns; /* its present call; 0 while it is free */
	uint64_t device;   /* that the call needs, or 0 */
};

struct queued_call {
	struct call call;
	STAILQ_ENTRY(queued_call) entry;
	char body[];
};

static struct {
	/* These never change. A free thread waits on `epoll_fd`, and each event there wakes just one. */
	int socket, timer_fd, epoll_fd;
	call_server serve;

	/* It is never held across a call that can block. */
	pthread_mutex_t lock;
	pthread_cond_t thread_freed;
	struct pool_thread threads[THREADS_MAX];
	unsigned n_threads, n_busy;
	STAILQ_HEAD(, queued_call) queue;
	bool is_timer_set;
	bool is_hurried; /* the calls in the queue have waited long enough */

	/* The answers that wait for those of the calls in the queue. */
	char *held; /* NULL, or a bundle */
	size_t n_held_bytes;
} pool = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.thread_freed = PTHREAD_COND_INITIALIZER,
	.n_threads = 1,
	.queue = STAILQ_HEAD_INITIALIZER(pool.queue),
};

static __thread struct pool_thread *own_state;

/* Under the lock. A delay of 0 stops the timer. */
static void set_timer(uint64_t delay_ns)
{
	struct itimerspec setting = { .it_value.tv_nsec = (long)delay_ns };

	timerfd_settime(pool.timer_fd, 0, &setting, NULL);
	pool.is_timer_set = delay_ns > 0;
}

static void send_held_answers(void)
{
	_cleanup_free_ char *bundle = NULL;
	struct parcel parcel = { .type = BUNDLE_TYPE };

	pthread_mutex_lock(&pool.lock);
	bundle = TAKE_PTR(pool.held);
	parcel.head_size = TAKE(pool.n_held_bytes, 0);
	if (pool.is_timer_set && STAILQ_EMPTY(&pool.queue))
		set_timer(0);
	pthread_mutex_unlock(&pool.lock);

	parcel.head = bundle;
	/* If this fails, the requests meet their deadlines in the loop. */
	if (bundle)
		(void)message_send(pool.socket, &parcel);
}

/* Under the lock. Returns whether the answer has joined the held ones. */
static bool hold_answer(const struct parcel *answer)
{
	if (!bundle_has_room(pool.n_held_bytes, answer))
		return false;
	if (!pool.held)
		pool.held = malloc(BUNDLE_SIZE_MAX);
	if (!pool.held)
		return false;
	pool.n_held_bytes = bundle_append(pool.held, pool.n_held_bytes, answer);
	return true;
}

static int send_answer(const struct parcel *answer)
{
	bool is_held, may_wait;

	pthread_mutex_lock(&pool.lock);
	is_held = hold_answer(answer);
	may_wait = pool.is_timer_set && !pool.is_hurried && !STAILQ_EMPTY(&pool.queue);
	pthread_mutex_unlock(&pool.lock);

	if (!is_held || !may_wait)
		send_held_answers();
	if (is_held)
		return 0;
	return message_send(pool.socket, answer);
}

static void send_failure(uint64_t id, int32_t error)
{
	struct parcel failure = { .type = MESSAGE_FAILURE, .id = id, .head = &error, .head_size = sizeof(error) };

	if (id != 0)
		(void)send_answer(&failure);
}

int call_answer(struct call *call, struct parcel answer)
{
	int r;

	assert(!call->is_answered);
	answer.type = call->type;
	answer.id = call->id;
	r = send_answer(&answer);
	call->is_answered = r == 0;
	return r;
}

/* Under the lock. On any device, if that is 0. */
static unsigned count_stuck(uint64_t device)
{
	uint64_t now_ns = monotonic_ns();
	unsigned n = 0;

	for (unsigned i = 0; i < pool.n_threads; i++) {
		const struct pool_thread *thread = &pool.threads[i];
		bool is_stuck = thread->began_ns != 0 && now_ns > thread->began_ns + STUCK_NS;

		if (is_stuck && (device == 0 || thread->device == device))
			n++;
	}
	return n;
}

int call_enter_device(struct call *call, struct inode_id inode)
{
	uint64_t device = pair_key(inode.major, inode.minor);
	bool is_hung;

	pthread_mutex_lock(&pool.lock);
	own_state->device = device;
	is_hung = device != 0 && count_stuck(device) >= STUCK_PER_DEVICE_MAX;
	pthread_mutex_unlock(&pool.lock);
	return is_hung ? -ETIMEDOUT : 0;
}

int pool_start_thread(void *(*run)(void *userdata), void *userdata)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int r;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	r = pthread_create(&thread, &attributes, run, userdata);
	pthread_attr_destroy(&attributes);
	return -r;
}

static void *serve_forever(void *state);

/* Under the lock. Whether this is the last free thread, and enough others are at work. */
static bool must_wait_for_turn(void)
{
	return pool.n_busy + 1 == pool.n_threads && pool.n_busy - count_stuck(0) >= WORKING_THREADS_MAX;
}

/* Under the lock. It waits until another thread is done, or is found stuck. No thread hears the timer meanwhile, so no
 * answer may be held. */
static void wait_for_turn(void)
{
	while (!STAILQ_EMPTY(&pool.queue) && must_wait_for_turn()) {
		uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + STUCK_NS;
		struct timespec until = { (time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S) };

		pool.is_hurried = true;
		if (!pool.held) {
			pthread_cond_clockwait(&pool.thread_freed, &pool.lock, CLOCK_MONOTONIC, &until);
			continue;
		}
		pthread_mutex_unlock(&pool.lock);
		send_held_answers();
		pthread_mutex_lock(&pool.lock);
	}
}

/* Under the lock. In case this thread never comes back, one stays free, and the timer wakes it for what is left. */
static void prepare_relief(void)
{
	if (pool.n_busy == pool.n_threads && pool.n_threads < THREADS_MAX) {
		if (pool_start_thread(serve_forever, &pool.threads[pool.n_threads]) == 0)
			pool.n_threads++;
	}
	if (STAILQ_EMPTY(&pool.queue))
		pool.is_hurried = false;

	if (pool.is_hurried)
		set_timer(1);
	else if (!pool.is_timer_set && (!STAILQ_EMPTY(&pool.queue) || pool.held))
		set_timer(PATIENCE_NS);
}

/* NULL if there is none. */
static struct queued_call *begin_call(void)
{
	struct queued_call *queued;

	pthread_mutex_lock(&pool.lock);
	wait_for_turn();
	queued = STAILQ_FIRST(&pool.queue);
	if (queued) {
		STAILQ_REMOVE_HEAD(&pool.queue, entry);
		*own_state = (struct pool_thread){ .began_ns = monotonic_ns() };
		pool.n_busy++;
		prepare_relief();
	}
	pthread_mutex_unlock(&pool.lock);
	return queued;
}

static void end_call(struct queued_call *queued)
{
	free(queued);
	pthread_mutex_lock(&pool.lock);
	own_state->began_ns = 0;
	pool.n_busy--;
	pthread_cond_broadcast(&pool.thread_freed);
	pthread_mutex_unlock(&pool.lock);
}

static void work_off_queue(void)
{
	for (struct queued_call *queued = begin_call(); queued; queued = begin_call()) {
		int r = pool.serve(&queued->call);

		if (!queued->call.is_answered)
			send_failure(queued->call.id, r < 0 ? r : -EPROTO);
		end_call(queued);
	}
	send_held_answers();
}

static void queue_call(const struct delivery *request)
{
	struct cursor body = request->body;
	size_t size = body.left;
	struct queued_call *queued = malloc(sizeof(*queued) + size);

	if (!queued) {
		send_failure(request->id, -ENOMEM);
		return;
	}
	cursor_copy(&body, queued->body, size);
	queued->call =
		(struct call){ .type = request->type, .id = request->id, .body = cursor_over(queued->body, size) };

	pthread_mutex_lock(&pool.lock);
	STAILQ_INSERT_TAIL(&pool.queue, queued, entry);
	pthread_mutex_unlock(&pool.lock);
}

/* The socket wakes one thread and then no other until this is called again, so one gets all the pieces of a message. */
static int watch_socket(int operation)
{
	struct epoll_event interest = { .events = EPOLLIN | EPOLLONESHOT, .data.fd = pool.socket };

	if (epoll_ctl(pool.epoll_fd, operation, pool.socket, &interest) < 0)
		return negative_errno();
	return 0;
}

static void receive_requests(void)
{
	static struct message message = { .fd = -1 };
	struct bundle_reader reader;
	struct delivery request;
	int r;

	r = message_receive(pool.socket, &message);
	if (r <= 0)
		_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	reader = bundle_read(&message);
	while (bundle_next(&reader, &request) > 0)
		queue_call(&request);
	if (watch_socket(EPOLL_CTL_MOD) < 0)
		_exit(EXIT_FAILURE);
}

static void hurry(void)
{
	pthread_mutex_lock(&pool.lock);
	pool.is_timer_set = false;
	pool.is_hurried = !STAILQ_EMPTY(&pool.queue);
	pthread_mutex_unlock(&pool.lock);
	send_held_answers();
}

static void *serve_forever(void *state)
{
	own_state = state;
	for (;;) {
		struct epoll_event woken_by;

		if (epoll_wait(pool.epoll_fd, &woken_by, 1, -1) != 1)
			continue;
		if (woken_by.data.fd == pool.socket)
			receive_requests();
		else
			hurry();
		work_off_queue();
	}
	return NULL;
}

int pool_run(int socket, call_server serve)
{
	/* Each expiry is an edge, so the timer is never read. */
	struct epoll_event timer_interest = { .events = EPOLLIN | EPOLLET };
	int r;

	pool.socket = socket;
	pool.serve = serve;
	pool.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (pool.epoll_fd < 0)
		return negative_errno();
	pool.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (pool.timer_fd < 0)
		return negative_errno();

	timer_interest.data.fd = pool.timer_fd;
	if (epoll_ctl(pool.epoll_fd, EPOLL_CTL_ADD, pool.timer_fd, &timer_interest) < 0)
		return negative_errno();
	r = watch_socket(EPOLL_CTL_ADD);
	if (r < 0)
		return r;
	serve_forever(&pool.threads[0]);
	return 0;
}
