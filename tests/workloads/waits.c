/* Usage: waits SHAPE [ARGUMENT...]
 * Threads whose waits are known. It prints its pid once they have started, and runs until its input ends. */

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/wait.h>

#include "workload.h"

static char **arguments;

static pthread_t start(const char *name, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 * 1024);
	if (pthread_create(&thread, &attributes, run, argument) != 0)
		errx(EXIT_FAILURE, "Cannot start a thread.");
	pthread_setname_np(thread, name);
	return thread;
}

static long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static FRAME void long_wait(void)
{
	usleep(7500);
	NO_TAIL_CALL();
}

static FRAME void short_wait(void)
{
	usleep(2500);
	NO_TAIL_CALL();
}

static FRAME void *take_turns(void *unused)
{
	for (;;) {
		long_wait();
		short_wait();
	}
}

static FRAME void work(long n_us)
{
	for (long end = now_us() + n_us; now_us() < end;)
		NO_TAIL_CALL();
}

static FRAME void *work_and_rest(void *unused)
{
	for (;;) {
		work(1000 + random() % 2000);
		usleep(1000 + random() % 2000);
	}
}

static FRAME void *spin_on(void *unused)
{
	for (;;)
		NO_TAIL_CALL();
}

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, orders = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static FRAME void *refund(void *unused)
{
	pthread_mutex_lock(&orders);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(&accounts);
	return NULL;
}

static FRAME void *charge(void *unused)
{
	pthread_mutex_lock(&accounts);
	pthread_barrier_wait(&both_hold_one);
	pthread_mutex_lock(&orders);
	return NULL;
}

static int bound_socket(int type, struct sockaddr_in *address)
{
	socklen_t size = sizeof(*address);
	int fd = socket(AF_INET, type, 0);

	*address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	if (bind(fd, address, size) < 0 || getsockname(fd, address, &size) < 0 ||
	    (type == SOCK_STREAM && listen(fd, 1) < 0))
		err(EXIT_FAILURE, "bind");
	return fd;
}

static int listener(void)
{
	return bound_socket(SOCK_STREAM, &(struct sockaddr_in){});
}

/* To a server that never answers. */
static int connection(void)
{
	struct sockaddr_in address;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	bound_socket(SOCK_STREAM, &address);
	if (connect(fd, &address, sizeof(address)) < 0)
		err(EXIT_FAILURE, "connect");
	return fd;
}

static FRAME void *read_reply(void *unused)
{
	return (void *)(read(connection(), &(char){ 0 }, 1) + 1);
}

static FRAME void *poll_for_reply(void *unused)
{
	return (void *)(long)poll(&(struct pollfd){ connection(), POLLIN, 0 }, 1, 3600 * 1000);
}

static FRAME void *select_on(void *fd)
{
	fd_set set;

	FD_ZERO(&set);
	FD_SET((long)fd, &set);
	return (void *)(long)select((int)(long)fd + 1, &set, NULL, NULL, NULL);
}

static FRAME void *accept_client(void *unused)
{
	return (void *)(long)accept(listener(), NULL, NULL);
}

static FRAME void *poll_for_client(void *unused)
{
	return (void *)(long)poll(&(struct pollfd){ listener(), POLLIN, 0 }, 1, -1);
}

static FRAME void *receive_query(void *unused)
{
	return (void *)(recv(bound_socket(SOCK_DGRAM, &(struct sockaddr_in){}), &(char){ 0 }, 1, 0) + 1);
}

static FRAME void *run_event_loop(void *unused)
{
	int fd = epoll_create1(0);

	/* A stop interrupts it. */
	for (;;)
		epoll_wait(fd, &(struct epoll_event){}, 1, -1);
}

/* As a pool's thread does with a depth of 0. */
static FRAME void *await_signal(void *depth)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

	if (depth) {
		await_signal((char *)depth - 1);
		NO_TAIL_CALL();
		return NULL;
	}
	pthread_mutex_lock(&mutex);
	for (;;)
		pthread_cond_wait(&condition, &mutex);
}

static FRAME void *read_pipe(void *unused)
{
	int fds[2];

	return (void *)(pipe(fds) + read(fds[0], &(char){ 0 }, 1));
}

static FRAME void *await_child(void *unused)
{
	pid_t child = fork();

	if (child == 0) {
		pthread_setname_np(pthread_self(), "stopped");
		raise(SIGSTOP);
		_exit(0);
	}
	return (void *)(long)waitpid(child, NULL, 0);
}

static FRAME void *sleep_on(void *unused)
{
	for (;;)
		sleep(3600);
}

static FRAME void *join_sleeper(void *unused)
{
	pthread_join(start("sleep", sleep_on, NULL), NULL);
	return NULL;
}

static FRAME void *lock_file(void *unused)
{
	flock(open("/proc/self/exe", O_RDONLY), LOCK_SH);
	return (void *)(long)flock(open("/proc/self/exe", O_RDONLY), LOCK_EX);
}

/* Each thread is named after its reason. */
static void wait_in_every_way(void)
{
	pthread_barrier_init(&both_hold_one, NULL, 2);
	start("child-process", await_child, NULL);
	start("child-thread", join_sleeper, NULL);
	start("lock-refund", refund, NULL);
	start("lock-charge", charge, NULL);
	start("lock-file", lock_file, NULL);
	start("network-read", read_reply, NULL);
	start("network-poll", poll_for_reply, NULL);
	start("network-select", select_on, (void *)(long)connection());
	start("idle-select", select_on, (void *)(long)listener());
	start("idle-accept", accept_client, NULL);
	start("idle-poll", poll_for_client, NULL);
	start("idle-datagram", receive_query, NULL);
	start("idle-epoll", run_event_loop, NULL);
	start("idle-pool", await_signal, NULL);
	start("other-deep", await_signal, (void *)8);
	start("pipe-read", read_pipe, NULL);
}

static FRAME void *save_durably(void *unused)
{
	int fd = open(arguments[0], O_WRONLY | O_CREAT, 0600);

	while (pwrite(fd, "x", 1, 0) == 1 && fsync(fd) == 0)
		continue;
	err(EXIT_FAILURE, "%s", arguments[0]);
}

static FRAME void *wake_now_and_then(void *unused)
{
	for (;;)
		usleep(400000 + random() % 200000);
}

/* The thread's stack is a file, whose pages are dropped once it sleeps. */
static void sleep_on_file(const char *path)
{
	size_t size = 256 * 1024;
	int fd = open(path, O_RDWR | O_CREAT, 0600);
	char *stack = ftruncate(fd, (off_t)size) < 0 ? MAP_FAILED
						     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	if (stack == MAP_FAILED || pthread_attr_setstack(&attributes, stack, size) != 0 ||
	    pthread_create(&thread, &attributes, sleep_on, NULL) != 0)
		err(EXIT_FAILURE, "%s", path);
	usleep(200000);
	if (msync(stack, size, MS_SYNC) < 0 || madvise(stack, size, MADV_DONTNEED) < 0 ||
	    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) != 0)
		err(EXIT_FAILURE, "%s", path);
}

/* Two processes hand a byte to and fro. */
static void play_ping_pong(long n_rounds)
{
	int there[2], back[2];
	bool is_child;
	char byte = 0;

	if (pipe(there) < 0 || pipe(back) < 0 || write(there[1], &byte, 1) != 1)
		err(EXIT_FAILURE, "pipe");
	is_child = fork() == 0;
	for (long i = 0; i < n_rounds; i++)
		if (read(is_child ? there[0] : back[0], &byte, 1) != 1 ||
		    write(is_child ? back[1] : there[1], &byte, 1) != 1)
			err(EXIT_FAILURE, "ping-pong");
	wait(NULL);
	_exit(0);
}

static void start_many(int n, const char *name, void *(*run)(void *))
{
	for (int i = 0; i < n; i++)
		start(name, run, NULL);
}

int main(int argc, char **argv)
{
	const char *shape = argc > 1 ? argv[1] : "";

	arguments = argv + 2;
	if (strcmp(shape, "every") == 0) {
		wait_in_every_way();
	} else if (strcmp(shape, "turns") == 0) {
		start("turns", take_turns, NULL);
	} else if (strcmp(shape, "mixed") == 0) {
		start_many(atoi(arguments[0]), "mixed", work_and_rest);
	} else if (strcmp(shape, "spin") == 0) {
		start_many(atoi(arguments[0]), "spin", spin_on);
	} else if (strcmp(shape, "fsync") == 0) {
		start("fsync", save_durably, NULL);
	} else if (strcmp(shape, "crowd") == 0) {
		start_many(atoi(arguments[0]), "asleep", sleep_on);
		start_many(atoi(arguments[1]), "active", wake_now_and_then);
	} else if (strcmp(shape, "ping-pong") == 0) {
		play_ping_pong(atol(arguments[0]));
	} else if (strcmp(shape, "file-stack") == 0) {
		sleep_on_file(arguments[0]);
	} else {
		errx(EXIT_FAILURE, "Unknown shape '%s'.", shape);
	}
	printf("%d\n", getpid());
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	_exit(0);
}
