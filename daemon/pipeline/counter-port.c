#include "daemon/pipeline/counter-port.h"

#include "daemon/capture/perf/perf-threads.h"
#include "daemon/roles/message.h"
#include "daemon/roles/roles.h"

int counter_port_init(struct counter_port *port, int socket, const char *cgroup)
{
	/* Where locked memory is limited, a set leaves room for one of half its size: its successor, or a session. */
	*port = (struct counter_port){ .socket = socket,
				       .cgroup = cgroup ? strdup(cgroup) : NULL,
				       .mapped_bytes_max = perf_lockable_bytes() / 3 * 2 };
	return cgroup && !port->cgroup ? -ENOMEM : 0;
}

void counter_port_done(struct counter_port *port)
{
	free(port->cgroup);
}

/* Every answer begins with an error. */
static int ask(const struct counter_port *port, const struct parcel *parcel, struct message *answer)
{
	int r = message_send(port->socket, parcel) ?: message_receive(port->socket, answer);
	struct cursor body = message_cursor(answer);

	return r <= 0 ? r ?: -EPIPE : (int32_t)cursor_u32(&body);
}

static int open_counter(void *userdata, const struct perf_event_attr *attr, unsigned cpu, int group_fd)
{
	_cleanup_(message_done) struct message answer = MESSAGE_EMPTY;
	const struct counter_port *port = userdata;
	const char *cgroup = port->cgroup && !attr->ksymbol ? port->cgroup : "";
	struct counter_request request = { *attr, cpu };
	struct parcel parcel = {
		MESSAGE_OPEN_COUNTER, &request, cgroup, sizeof(request), strlen(cgroup) + 1, &group_fd
	};

	/* The kernel drops a descriptor for which we have no room. */
	return ask(port, &parcel, &answer) ?: answer.fd < 0 ? -EMFILE : TAKE_FD(answer.fd);
}

static int map_ring(void *userdata, int fd, size_t size, void **ret)
{
	struct counter_port *port = userdata;
	bool could_be_smaller = size > SAMPLE_RING_MIN + (size_t)getpagesize();
	int r;

	if (could_be_smaller && port->mapped_bytes + size > port->mapped_bytes_max)
		return -EPERM;
	r = perf_map_ring(NULL, fd, size, ret);
	if (r < 0)
		return r;
	port->mapped_bytes += size;
	return 0;
}

static void unmap_ring(void *userdata, void *pages, size_t size)
{
	struct counter_port *port = userdata;

	perf_host_real.unmap(NULL, pages, size);
	port->mapped_bytes -= size;
}

struct perf_host counter_port_host(struct counter_port *port)
{
	return (struct perf_host){ open_counter, map_ring, unmap_ring, perf_host_real.control, port, perf_close_later };
}

int counter_port_look_up_tracepoint(void *port, const char *system, const char *name, struct event_variant *variant)
{
	_cleanup_(message_done) struct message answer = MESSAGE_EMPTY;
	struct parcel parcel = { MESSAGE_LOOK_UP_TRACEPOINT, system, name, strlen(system) + 1, strlen(name) + 1, NULL };
	int r = ask(port, &parcel, &answer);
	struct cursor body = message_cursor(&answer);
	struct tracepoint_reply reply;

	cursor_copy(&body, &reply, sizeof(reply));
	variant->type = PERF_TYPE_TRACEPOINT;
	variant->config[0] = reply.id;
	return r;
}
