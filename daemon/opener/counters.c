#include "daemon/opener/counters.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "daemon/capture/tracepoint.h"
#include "daemon/roles/protocol.h"

/* For the whole machine if `cgroup` is empty. Returns the descriptor. */
static int open_counter(const struct perf_event_attr *attr, int cpu, const char *cgroup, int group_fd)
{
	unsigned long flags = PERF_FLAG_FD_CLOEXEC;
	_cleanup_close_ int cgroup_fd = -1;
	long fd;

	if (*cgroup) {
		cgroup_fd = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (cgroup_fd < 0)
			return negative_errno();
		flags |= PERF_FLAG_PID_CGROUP;
	}
	fd = syscall(SYS_perf_event_open, attr, cgroup_fd, cpu, group_fd, flags);
	if (fd < 0)
		return negative_errno();
	return (int)fd;
}

int counters_serve_open(struct call *call)
{
	struct counter_request request;
	_cleanup_close_ int fd = -1;
	int32_t error;

	cursor_copy(&call->body, &request, sizeof(request));
	fd = open_counter(&request.attr, (int)request.cpu, cursor_string(&call->body), -1);
	error = MIN(fd, 0);
	return call_answer(call, (struct parcel){ .head = &error, .head_size = sizeof(error), .fd = &fd });
}

static void answer_port(const struct message *request, const void *body, size_t size, int fd)
{
	struct parcel answer = { .type = request->type, .id = request->id, .head = body, .head_size = size, .fd = &fd };

	(void)message_send(OPENER_COUNTERS_FD, &answer);
}

static void serve_open_counter(const struct message *message)
{
	struct cursor body = message_cursor(message);
	struct counter_request request;
	_cleanup_close_ int fd = -1;
	int32_t error;

	cursor_copy(&body, &request, sizeof(request));
	/* Without its leader, a member would open as a counter of its own. */
	if (message->has_lost_fd)
		fd = -EMFILE;
	else
		fd = open_counter(&request.attr, (int)request.cpu, cursor_string(&body), message->fd);
	error = MIN(fd, 0);
	answer_port(message, &error, sizeof(error), fd);
}

static void serve_look_up_tracepoint(const struct message *message)
{
	struct cursor body = message_cursor(message);
	const char *system = cursor_string(&body);
	const char *name = cursor_string(&body);
	struct tracepoint_reply reply = { .error = -ENOENT };
	uint64_t id = 0;

	/* A slash could lead out of tracefs. */
	if (!strchr(system, '/') && !strchr(name, '/'))
		reply.error = tracepoint_read_id("/sys", system, name, &id);
	reply.id = (uint32_t)id;
	answer_port(message, &reply, sizeof(reply), -1);
}

void *counters_serve_port(void *unused)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;

	while (message_receive(OPENER_COUNTERS_FD, &message) > 0) {
		if (message.type == MESSAGE_OPEN_COUNTER)
			serve_open_counter(&message);
		else if (message.type == MESSAGE_LOOK_UP_TRACEPOINT)
			serve_look_up_tracepoint(&message);
		closep(&message.fd);
	}
	return NULL;
}
