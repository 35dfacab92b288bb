#include "daemon/roles/message.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "common/clock.h"

/* Before each piece of a body. The descriptor comes with the first. */
struct packet_header {
	uint64_t id;
	uint32_t type;
	uint32_t offset, body_size;
	uint32_t has_fd;
};

union control {
	struct cmsghdr alignment;
	char bytes[CMSG_SPACE(sizeof(int))];
};

/* The opener's threads share its sockets, and the pieces of two messages must not mix. Its sockets have consecutive
 * numbers, so each has a lock to itself. */
static pthread_mutex_t send_locks[16] = { [0 ... 15] = PTHREAD_MUTEX_INITIALIZER };

int message_socket_pair(int *ret_ours, int *ret_theirs)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return negative_errno();
	*ret_ours = pair[0];
	*ret_theirs = pair[1];
	return 0;
}

void parcel_copy_body(const struct parcel *parcel, char *out)
{
	if (parcel->head_size > 0)
		memcpy(out, parcel->head, parcel->head_size);
	if (parcel->tail_size > 0)
		memcpy(out + parcel->head_size, parcel->tail, parcel->tail_size);
}

/* What lies between two offsets, as far as it is within the bytes. */
static struct iovec slice(const void *bytes, size_t size, size_t begin, size_t end)
{
	if (begin >= size)
		return (struct iovec){};
	return (struct iovec){ (char *)bytes + begin, MIN(end, size) - begin };
}

static int send_piece(int socket, const struct parcel *parcel, size_t begin, size_t end)
{
	size_t head_size = parcel->head_size;
	size_t tail_begin = MAX(begin, head_size) - head_size;
	size_t tail_end = MAX(end, head_size) - head_size;
	struct packet_header header = {
		.id = parcel->id,
		.type = parcel->type,
		.offset = (uint32_t)begin,
		.body_size = (uint32_t)parcel_size(parcel),
		.has_fd = begin == 0 && parcel_has_fd(parcel),
	};
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		slice(parcel->head, head_size, begin, end),
		slice(parcel->tail, parcel->tail_size, tail_begin, tail_end),
	};
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	union control control = {};

	if (header.has_fd) {
		control.alignment = (struct cmsghdr){
			.cmsg_level = SOL_SOCKET,
			.cmsg_type = SCM_RIGHTS,
			.cmsg_len = CMSG_LEN(sizeof(int)),
		};
		memcpy(CMSG_DATA(&control.alignment), parcel->fd, sizeof(int));
		packet.msg_control = &control;
		packet.msg_controllen = sizeof(control);
	}
	if (TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) < 0)
		return negative_errno();
	return 0;
}

int message_send_from(int socket, const struct parcel *parcel, size_t *offset)
{
	size_t size = parcel_size(parcel);

	if (size > MESSAGE_SIZE_MAX)
		return -EMSGSIZE;
	do {
		size_t end = MIN(*offset + MESSAGE_PIECE_SIZE_MAX, size);
		int r = send_piece(socket, parcel, *offset, end);

		if (r < 0)
			return r;
		*offset = end;
	} while (*offset < size);
	return 0;
}

int message_send(int socket, const struct parcel *parcel)
{
	pthread_mutex_t *lock = &send_locks[(size_t)socket % ARRAY_SIZE(send_locks)];
	size_t offset = 0;
	int r;

	pthread_mutex_lock(lock);
	r = message_send_from(socket, parcel, &offset);
	pthread_mutex_unlock(lock);
	return r;
}

/* The control buffer has room for a second one, which only a peer that has gone wrong would send. */
static int take_descriptor(const struct msghdr *packet)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(packet);
	int fds[] = { -1, -1 };

	if (control)
		memcpy(fds, CMSG_DATA(control), MIN(control->cmsg_len - CMSG_LEN(0), sizeof(fds)));
	closep(&fds[1]);
	return fds[0];
}

/* The piece has been received just beyond the end of the body. Takes the descriptor if it is the first. */
static int add_piece(struct message *message, const struct packet_header *header, size_t size, int *fd)
{
	struct byte_vec *body = &message->body;

	if (header->body_size > MESSAGE_SIZE_MAX || (size_t)header->offset + size > header->body_size)
		return -EBADMSG;
	/* A worker's successor inherits its socket, and with that the rest of a message that it was reading. */
	if (header->offset != 0 && !message->is_partial)
		return -EAGAIN;
	if (header->offset != 0 && header->offset != body->n)
		return -EBADMSG;
	if (header->offset == 0) {
		/* It replaces a message that its sender has failed to finish. */
		if (message->is_partial)
			memmove(body->items, body->items + body->n, size);
		closep(&message->fd);
		body->n = 0;
		message->type = header->type;
		message->id = header->id;
		message->has_lost_fd = header->has_fd && *fd < 0;
		message->fd = TAKE_FD(*fd);
	}
	body->n += size;
	message->is_partial = body->n < header->body_size;
	return 1;
}

static int receive_piece(int socket, struct message *message)
{
	struct packet_header header = {};
	union control control = {};
	struct iovec parts[] = { { &header, sizeof(header) }, { NULL, MESSAGE_PIECE_SIZE_MAX } };
	struct msghdr packet = {
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	_cleanup_close_ int fd = -1;
	ssize_t size;

	if (byte_vec_reserve(&message->body, MESSAGE_PIECE_SIZE_MAX) < 0)
		return -ENOMEM;
	parts[1].iov_base = message->body.items + message->body.n;

	size = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
	if (size == 0 || (size < 0 && errno == ECONNRESET))
		return 0;
	if (size < 0)
		return negative_errno();
	fd = take_descriptor(&packet);
	if ((size_t)size < sizeof(header) || packet.msg_flags & MSG_TRUNC)
		return -EBADMSG;
	return add_piece(message, &header, (size_t)size - sizeof(header), &fd);
}

int message_receive(int socket, struct message *message)
{
	int r;

	if (!message->is_partial) {
		closep(&message->fd);
		message->body.n = 0;
		if (message->body.capacity > 2 * MESSAGE_PIECE_SIZE_MAX)
			byte_vec_done(&message->body);
	}
	do
		r = receive_piece(socket, message);
	while (r > 0 && message->is_partial);
	return r;
}

static int await_readable(int socket, uint64_t timeout_ns)
{
	struct pollfd source = { .fd = socket, .events = POLLIN };
	int n_ready = TEMP_FAILURE_RETRY(poll(&source, 1, (int)(timeout_ns / NS_PER_MS)));

	if (n_ready < 0)
		return negative_errno();
	return n_ready == 0 ? -ETIMEDOUT : 0;
}

int message_call(int socket, struct parcel request, uint64_t timeout_ns, struct message *answer)
{
	static _Atomic uint64_t last_id;
	int r;

	request.id = atomic_fetch_add(&last_id, 1) + 1;
	r = message_send(socket, &request);
	if (r < 0)
		return r;
	do {
		r = await_readable(socket, timeout_ns);
		if (r < 0)
			return r;
		r = message_receive(socket, answer);
		if (r < 0)
			return r;
		if (r == 0)
			return -EPIPE;
	} while (answer->id != request.id);
	return 0;
}

void message_done(struct message *message)
{
	closep(&message->fd);
	byte_vec_done(&message->body);
	message->is_partial = false;
}
