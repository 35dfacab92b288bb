#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "daemon/opener.h"
#include "daemon/serve/closeup.h"

/* Mapped, but never read. */
struct held_ring {
	uint32_t closeup;
	void *pages;
	size_t size;
};

DEFINE_VEC(held_ring_vec, struct held_ring);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct held_ring_vec held_rings;

static int open_counter(const struct perf_event_attr *attr, int cpu, const char *cgroup, int group_fd)
{
	_cleanup_close_ int cgroup_fd = *cgroup ? open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	long fd;

	if (*cgroup && cgroup_fd < 0)
		return negative_errno();
	fd = syscall(SYS_perf_event_open, attr, cgroup_fd, cpu, group_fd,
		     PERF_FLAG_FD_CLOEXEC | (*cgroup ? PERF_FLAG_PID_CGROUP : 0));
	return fd < 0 ? negative_errno() : (int)fd;
}

void opener_open_counter(const struct message *message)
{
	struct cursor body = message_cursor(message);
	struct counter_request request;
	_cleanup_close_ int fd = -1;

	cursor_copy(&body, &request, sizeof(request));
	fd = open_counter(&request.attr, (int)request.cpu, cursor_string(&body), message->fd);
	opener_answer(MESSAGE_OPEN_COUNTER, &(int32_t){ MIN(fd, 0) }, sizeof(int32_t), fd);
}

static int hold_ring(int fd, struct ring_reply *reply)
{
	struct held_ring ring = { reply->closeup, NULL, reply->size + (size_t)getpagesize() };
	struct rlimit limit;
	int r;

	/* Only if the loop needs it: Linux 7.3 charges the user for a second mapping, and never gives that back. */
	if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY)
		return 0;
	ring.pages = mmap(NULL, ring.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring.pages == MAP_FAILED)
		return negative_errno();
	pthread_mutex_lock(&lock);
	r = held_ring_vec_push(&held_rings, ring);
	pthread_mutex_unlock(&lock);
	if (r < 0)
		munmap(ring.pages, ring.size);
	return r;
}

void opener_open_ring(struct cursor body)
{
	struct ring_request request;
	_cleanup_close_ int fd = -1;
	struct ring_reply reply;

	cursor_copy(&body, &request, sizeof(request));
	fd = open_counter(&request.attr, (int)request.cpu, cursor_string(&body), -1);
	reply = (struct ring_reply){ request.closeup, request.cpu, MIN(fd, 0), (uint32_t)request.size };
	while (fd >= 0 && (reply.error = hold_ring(fd, &reply)) == -EPERM && reply.size > SAMPLE_RING_MIN)
		reply.size /= 2;
	opener_answer(MESSAGE_OPEN_RING, &reply, sizeof(reply), reply.error == 0 ? fd : -1);
}

void opener_release_rings(struct cursor body)
{
	uint32_t closeup = cursor_u32(&body);
	size_t n_kept = 0;

	pthread_mutex_lock(&lock);
	VEC_FOREACH(ring, &held_rings)
		if (ring->closeup == closeup)
			munmap(ring->pages, ring->size);
		else
			held_rings.items[n_kept++] = *ring;
	held_rings.n = n_kept;
	pthread_mutex_unlock(&lock);
}
