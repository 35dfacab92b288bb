#include <fcntl.h>
#include <sys/syscall.h>

#include "daemon/capture/perf/event-names.h"
#include "daemon/opener/opener.h"
#include "daemon/pipeline/session.h"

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

void opener_open_ring(struct cursor body)
{
	struct ring_request request;
	_cleanup_close_ int fd = -1;
	struct ring_reply reply;

	cursor_copy(&body, &request, sizeof(request));
	fd = open_counter(&request.attr, (int)request.cpu, cursor_string(&body), -1);
	reply = (struct ring_reply){ request.session, request.cpu, MIN(fd, 0), request.is_twin };
	opener_answer(MESSAGE_OPEN_RING, &reply, sizeof(reply), fd);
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
	/* Without its leader, a member would open as a counter of its own. */
	if (message->has_lost_fd)
		fd = -EMFILE;
	else
		fd = open_counter(&request.attr, (int)request.cpu, cursor_string(&body), message->fd);
	answer_port(message, &(int32_t){ MIN(fd, 0) }, sizeof(int32_t), fd);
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
		else if (message.type == MESSAGE_LOOK_UP_TRACEPOINT)
			serve_look_up_tracepoint(&message, body);
		closep(&message.fd);
	}
	return NULL;
}
