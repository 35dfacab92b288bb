#include "daemon/roles/link.h"

#include <sys/queue.h>

#include "daemon/roles/bundle.h"

#define QUEUE_BYTES_MAX (8 * MIB)

/* A helper that talks without end must not keep the loop from its rings. */
#define MESSAGES_PER_TURN 64

/* A copy of a message, or a bundle. */
struct queued {
	TAILQ_ENTRY(queued) entry;
	uint32_t type;
	uint64_t id;
	size_t size, capacity, n_sent;
	char body[];
};

struct link {
	int socket;
	struct event *readable, *writable;
	struct link_handlers handlers;
	struct message incoming;
	TAILQ_HEAD(queued_list, queued) queue;
	size_t queue_bytes;
	bool is_delivering; /* a message's handler is running */
	bool is_freed;      /* by that handler, so the memory goes once it has returned */
};

static struct queued *queued_new(uint32_t type, uint64_t id, size_t capacity)
{
	struct queued *queued = malloc(sizeof(*queued) + capacity);

	if (queued)
		*queued = (struct queued){ .type = type, .id = id, .capacity = capacity };
	return queued;
}

static void enqueue(struct link *link, struct queued *queued)
{
	TAILQ_INSERT_TAIL(&link->queue, queued, entry);
	link->queue_bytes += sizeof(*queued) + queued->capacity;
}

static void dequeue(struct link *link, struct queued *queued)
{
	TAILQ_REMOVE(&link->queue, queued, entry);
	link->queue_bytes -= sizeof(*queued) + queued->capacity;
	free(queued);
}

/* The bound leaves out the message under way, which may be larger. */
static bool queue_has_room(const struct link *link, size_t size)
{
	const struct queued *first = TAILQ_FIRST(&link->queue);

	return !first || link->queue_bytes - first->capacity + size <= QUEUE_BYTES_MAX;
}

void link_free(struct link *link)
{
	if (!link)
		return;
	if (link->is_delivering) {
		link->is_freed = true;
		return;
	}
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

/* Returns how many messages there were. */
static int deliver_incoming(struct link *link)
{
	struct bundle_reader reader = bundle_read(&link->incoming);
	int n = 0;

	while (!link->is_freed) {
		struct delivery delivery;
		int r = bundle_next(&reader, &delivery);

		if (r < 0)
			return r;
		if (r == 0)
			break;
		if (delivery.fd >= 0)
			TAKE_FD(link->incoming.fd);
		link->is_delivering = true;
		link->handlers.message(link->handlers.userdata, &delivery);
		link->is_delivering = false;
		closep(&delivery.fd);
		n++;
	}
	return n;
}

static void on_readable(evutil_socket_t socket, short what, void *userdata)
{
	struct link *link = userdata;

	for (int n = 0; n < MESSAGES_PER_TURN;) {
		int r = message_receive(socket, &link->incoming);

		if (r == -EAGAIN)
			return;
		if (r > 0)
			r = deliver_incoming(link);
		if (link->is_freed) {
			link_free(link);
			return;
		}
		if (r <= 0) {
			hang_up(link);
			return;
		}
		/* Its sender has put in all that it had, so another read would most likely find nothing. */
		if (link->incoming.type == BUNDLE_TYPE)
			return;
		n += r;
	}
}

/* -EAGAIN if some of the queue is left. */
static int send_queue(struct link *link)
{
	for (struct queued *queued = TAILQ_FIRST(&link->queue), *next; queued; queued = next) {
		struct parcel parcel = {
			.type = queued->type,
			.id = queued->id,
			.head = queued->body,
			.head_size = queued->size,
		};
		int r = message_send_from(link->socket, &parcel, &queued->n_sent);

		if (r < 0)
			return r;
		next = TAILQ_NEXT(queued, entry);
		dequeue(link, queued);
	}
	return 0;
}

/* It also runs, without the socket having been asked, to send a new bundle. */
static void on_writable(evutil_socket_t socket, short what, void *userdata)
{
	struct link *link = userdata;
	int r = send_queue(link);

	if (r == 0)
		event_del(link->writable);
	else if (r != -EAGAIN || event_add(link->writable, NULL) < 0)
		hang_up(link);
}

static int link_start(struct link *link, struct event_base *base)
{
	link->readable = event_new(base, link->socket, EV_READ | EV_PERSIST, on_readable, link);
	link->writable = event_new(base, link->socket, EV_WRITE | EV_PERSIST, on_writable, link);
	if (!link->readable || !link->writable)
		return -ENOMEM;
	if (evutil_make_socket_nonblocking(link->socket) < 0)
		return negative_errno();
	if (event_add(link->readable, NULL) < 0)
		return -ENOMEM;
	return 0;
}

int link_new(struct event_base *base, int socket, struct link_handlers handlers, struct link **ret)
{
	struct link *link = malloc(sizeof(*link));
	int r;

	if (!link) {
		close(socket);
		return -ENOMEM;
	}
	*link = (struct link){
		.socket = socket,
		.handlers = handlers,
		.incoming = MESSAGE_EMPTY,
		.queue = TAILQ_HEAD_INITIALIZER(link->queue),
	};
	r = link_start(link, base);
	if (r < 0) {
		link_free(link);
		return r;
	}
	*ret = link;
	return 0;
}

int link_send(struct link *link, const struct parcel *parcel)
{
	_cleanup_free_ struct queued *queued = NULL;
	size_t size = parcel_size(parcel);

	assert(!parcel->fd);
	if (size > MESSAGE_SIZE_MAX)
		return -EMSGSIZE;
	if (!queue_has_room(link, size))
		return -ENOBUFS;

	/* The room for a copy comes first, since a message that is partly sent can no longer be refused. */
	queued = queued_new(parcel->type, parcel->id, size);
	if (!queued)
		return -ENOMEM;
	if (TAILQ_EMPTY(&link->queue)) {
		int r = message_send_from(link->socket, parcel, &queued->n_sent);

		if (r != -EAGAIN)
			return r;
	}
	parcel_copy_body(parcel, queued->body);
	queued->size = size;
	enqueue(link, TAKE_PTR(queued));
	event_active(link->writable, EV_WRITE, 0);
	return 0;
}

static int begin_bundle(struct link *link, struct queued **ret)
{
	struct queued *bundle;

	/* The bundle before is full, and need not wait. on_writable() meets any failure again. */
	(void)send_queue(link);
	if (!queue_has_room(link, BUNDLE_SIZE_MAX))
		return -ENOBUFS;
	bundle = queued_new(BUNDLE_TYPE, 0, BUNDLE_SIZE_MAX);
	if (!bundle)
		return -ENOMEM;
	enqueue(link, bundle);
	event_active(link->writable, EV_WRITE, 0);
	*ret = bundle;
	return 0;
}

int link_send_bundled(struct link *link, const struct parcel *parcel)
{
	struct queued *last = TAILQ_LAST(&link->queue, queued_list);

	if (!bundle_has_room(0, parcel))
		return link_send(link, parcel);
	if (!last || last->type != BUNDLE_TYPE || !bundle_has_room(last->size, parcel)) {
		int r = begin_bundle(link, &last);

		if (r < 0)
			return r;
	}
	last->size = bundle_append(last->body, last->size, parcel);
	return 0;
}
