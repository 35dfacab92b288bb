#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "daemon/capture/event-names.h"
#include "daemon/opener/opener.h"
#include "daemon/serve/closeup.h"

/* Mapped, but never read. */
struct held_ring {
	uint32_t set;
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

static int hold_ring(int fd, uint32_t set, size_t size)
{
	struct held_ring ring = { set, mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), size };
	int r;

	if (ring.pages == MAP_FAILED)
		return negative_errno();
	pthread_mutex_lock(&lock);
	r = held_ring_vec_push(&held_rings, ring);
	pthread_mutex_unlock(&lock);
	if (r < 0)
		munmap(ring.pages, ring.size);
	return r;
}

/* Only if the loop needs it: Linux 7.3 charges the user for a second mapping, and never gives that back. */
static int hold_closeup_ring(int fd, const struct ring_reply *reply)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY)
		return 0;
	return hold_ring(fd, reply->closeup, reply->size + (size_t)getpagesize());
}

void opener_open_ring(struct cursor body)
{
	struct ring_request request;
	_cleanup_close_ int fd = -1;
	struct ring_reply reply;

	cursor_copy(&body, &request, sizeof(request));
	fd = open_counter(&request.attr, (int)request.cpu, cursor_string(&body), -1);
	reply = (struct ring_reply){ request.closeup, request.cpu, MIN(fd, 0), (uint32_t)request.size };
	while (fd >= 0 && (reply.error = hold_closeup_ring(fd, &reply)) == -EPERM && reply.size > SAMPLE_RING_MIN)
		reply.size /= 2;
	opener_answer(MESSAGE_OPEN_RING, &reply, sizeof(reply), reply.error == 0 ? fd : -1);
}

void opener_release_rings(struct cursor body)
{
	uint32_t set = cursor_u32(&body);
	size_t n_kept = 0;

	pthread_mutex_lock(&lock);
	VEC_FOREACH(ring, &held_rings)
		if (ring->set == set)
			munmap(ring->pages, ring->size);
		else
			held_rings.items[n_kept++] = *ring;
	held_rings.n = n_kept;
	pthread_mutex_unlock(&lock);
}

static void answer_port(const struct message *request, const void *body, size_t size, int fd)
{
	(void)message_send(OPENER_COUNTERS_FD,
			   &(struct parcel){ .type = request->type, .head = body, .head_size = size, .fd = &fd });
}

static void serve_open_counter(const struct message *message, struct cursor body)
{
	struct counter_request request;
	_cleanup_close_ int fd = -1;

	cursor_copy(&body, &request, sizeof(request));
	fd = open_counter(&request.attr, (int)request.cpu, cursor_string(&body), message->fd);
	answer_port(message, &(int32_t){ MIN(fd, 0) }, sizeof(int32_t), fd);
}

static void serve_hold_ring(const struct message *message, struct cursor body)
{
	struct hold_request request;

	cursor_copy(&body, &request, sizeof(request));
	answer_port(message, &(int32_t){ hold_ring(message->fd, (uint32_t)request.set, request.size) }, sizeof(int32_t),
		    -1);
}

static void serve_look_up_tracepoint(const struct message *message, struct cursor body)
{
	const char *system = cursor_string(&body), *name = cursor_string(&body);
	struct event_variant variant = {};
	int r = strchr(system, '/') || strchr(name, '/') ? -ENOENT
							 : event_lookup_tracepoint("/sys", system, name, &variant);

	answer_port(message, &(struct tracepoint_reply){ r, (uint32_t)variant.config[0] },
		    sizeof(struct tracepoint_reply), -1);
}

void *opener_serve_counter_port(void *unused)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;

	while (message_receive(OPENER_COUNTERS_FD, &message) > 0) {
		struct cursor body = message_cursor(&message);

		if (message.type == MESSAGE_OPEN_COUNTER)
			serve_open_counter(&message, body);
		else if (message.type == MESSAGE_HOLD_RING)
			serve_hold_ring(&message, body);
		else if (message.type == MESSAGE_LOOK_UP_TRACEPOINT)
			serve_look_up_tracepoint(&message, body);
		else if (message.type == MESSAGE_RELEASE_RINGS)
			opener_release_rings(body);
		closep(&message.fd);
	}
	return NULL;
}
