#include "daemon/live/counter-port.h"

#include "daemon/helper/message.h"
#include "daemon/roles.h"

/* Closeups count from 1. */
#define FIRST_SET (UINT32_C(1) << 31)

int counter_port_init(struct counter_port *port, int socket, const char *cgroup)
{
	static _Atomic uint32_t n_sets;

	*port = (struct counter_port){ socket, cgroup ? strdup(cgroup) : NULL, FIRST_SET | n_sets++, 0 };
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

/* Only a ring's first mapping is checked against the limit on locked memory, which the opener may be allowed to pass.
 */
static int map_ring(void *userdata, int fd, size_t size, void **ret)
{
	_cleanup_(message_done) struct message answer = MESSAGE_EMPTY;
	struct counter_port *port = userdata;
	struct hold_request request = { port->set, size };
	struct parcel parcel = { .type = MESSAGE_HOLD_RING, .head = &request, .head_size = sizeof(request), .fd = &fd };
	int r = perf_host_real.map(NULL, fd, size, ret);

	if (r == -EPERM)
		r = ask(port, &parcel, &answer) ?: perf_host_real.map(NULL, fd, size, ret);
	port->n_rings += r == 0;
	return r;
}

/* The opener lets go last, since the kernel refunds whoever does. */
static void unmap_ring(void *userdata, void *pages, size_t size)
{
	struct counter_port *port = userdata;

	perf_host_real.unmap(NULL, pages, size);
	if (--port->n_rings == 0)
		(void)message_send(port->socket, &(struct parcel){ .type = MESSAGE_RELEASE_RINGS,
								   .head = &port->set,
								   .head_size = sizeof(port->set) });
}

struct perf_host counter_port_host(struct counter_port *port)
{
	return (struct perf_host){ open_counter, map_ring, unmap_ring, perf_host_real.control, port, NULL };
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
