#include "daemon/roles/link.h"

#include <sys/queue.h>

#define QUEUE_BYTES_MAX (8 * MIB)
#define MESSAGES_PER_TURN 64

struct queued {
	TAILQ_ENTRY(queued) entry;
	uint32_t type;
	size_t size, n_sent;
	char body[];
};

struct link {
	int socket;
	struct event *readable, *writable;
	struct link_handlers handlers;
	struct message incoming;
	TAILQ_HEAD(, queued) queue;
	size_t queue_bytes;
};

static void dequeue(struct link *link, struct queued *queued)
{
	TAILQ_REMOVE(&link->queue, queued, entry);
	link->queue_bytes -= sizeof(*queued) + queued->size;
	free(queued);
}

void link_free(struct link *link)
{
	if (!link)
		return;
	for (struct queued *queued = TAILQ_FIRST(&link->queue), *next; queued; queued = next) {
		next = TAILQ_NEXT(queued, entry);
		free(queued);
	}
	if (link->readable)
		event_free(link->readable);
	if (link->writable)
		event_free(link->writable);
	message_done(&link->incoming);
	close(link->socket);
	free(link);
}

static void hang_up(struct link *link)
{
	event_del(link->readable);
	event_del(link->writable);
	link->handlers.hangup(link->handlers.userdata);
}

static void on_readable(evutil_socket_t socket, short what, void *userdata)
{
	struct link *link = userdata;

	for (int i = 0; i < MESSAGES_PER_TURN; i++) {
		int r = message_receive(socket, &link->incoming);

		if (r == -EAGAIN)
			return;
		if (r <= 0) {
			hang_up(link);
			return;
		}
		link->handlers.message(link->handlers.userdata, &link->incoming);
		closep(&link->incoming.fd);
	}
}

static void on_writable(evutil_socket_t socket, short what, void *userdata)
{
	struct link *link = userdata;

	for (struct queued *queued = TAILQ_FIRST(&link->queue), *next; queued; queued = next) {
		struct parcel parcel = { .type = queued->type, .head = queued->body, .head_size = queued->size };
		int r = message_send_from(socket, &parcel, &queued->n_sent);

		if (r == -EAGAIN)
			return;
		if (r < 0) {
			hang_up(link);
			return;
		}
		next = TAILQ_NEXT(queued, entry);
		dequeue(link, queued);
	}
	event_del(link->writable);
}

int link_new(struct event_base *base, int socket, struct link_handlers handlers, struct link **ret)
{
	struct link *link = malloc(sizeof(*link));

	if (!link) {
		close(socket);
		return -ENOMEM;
	}
	*link = (struct link){
		.socket = socket,
		.readable = event_new(base, socket, EV_READ | EV_PERSIST, on_readable, link),
		.writable = event_new(base, socket, EV_WRITE | EV_PERSIST, on_writable, link),
		.handlers = handlers,
		.incoming = MESSAGE_EMPTY,
		.queue = TAILQ_HEAD_INITIALIZER(link->queue),
	};
	if (!link->readable || !link->writable || evutil_make_socket_nonblocking(socket) < 0 ||
	    event_add(link->readable, NULL) < 0) {
		link_free(link);
		return -ENOMEM;
	}
	*ret = link;
	return 0;
}

static struct queued *queued_new(const struct parcel *parcel)
{
	size_t size = parcel->head_size + parcel->tail_size;
	struct queued *queued = malloc(sizeof(*queued) + size);

	if (!queued)
		return NULL;
	*queued = (struct queued){ .type = parcel->type, .size = size };
	if (parcel->head_size > 0)
		memcpy(queued->body, parcel->head, parcel->head_size);
	if (parcel->tail_size > 0)
		memcpy(queued->body + parcel->head_size, parcel->tail, parcel->tail_size);
	return queued;
}

/* The copy comes first, since a message that is partly sent can no longer be refused. */
int link_send(struct link *link, const struct parcel *parcel)
{
	size_t size = parcel->head_size + parcel->tail_size;
	bool is_idle = TAILQ_EMPTY(&link->queue);
	_cleanup_free_ struct queued *queued = NULL;

	assert(!parcel->fd);
	if (size > MESSAGE_SIZE_MAX)
		return -EMSGSIZE;
	/* The bound leaves out the message under way, which may be larger. */
	if (!is_idle && link->queue_bytes - TAILQ_FIRST(&link->queue)->size + size > QUEUE_BYTES_MAX)
		return -ENOBUFS;
	queued = queued_new(parcel);
	if (!queued)
		return -ENOMEM;
	if (is_idle) {
		int r = message_send_from(link->socket, parcel, &queued->n_sent);

		if (r != -EAGAIN)
			return r;
	}
	if (event_add(link->writable, NULL) < 0)
		return -ENOMEM;
	link->queue_bytes += sizeof(*queued) + size;
	TAILQ_INSERT_TAIL(&link->queue, queued, entry);
	TAKE_PTR(queued);
	return 0;
}
