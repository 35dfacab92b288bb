/* message: what the loop and its helpers send each other over SOCK_SEQPACKET sockets.
 *
 * A message is a type, an id, a body and at most one descriptor. A body too large for one packet travels in several
 * pieces, rather than in a memfd, so that it arrives even where no descriptor is left. All ends run the same
 * executable, so bodies are plain structs. protocol.h says what the types and the ids mean. */
#pragma once

#include "common/cursor.h"
#include "common/vec.h"

#define MESSAGE_SIZE_MAX (64 * MIB)

/* The most of a body that one packet holds. */
#define MESSAGE_PIECE_SIZE_MAX (32 * KIB)

/* A message to send. The body is `head` followed by `tail`; all of it, and the descriptor, stay the caller's. */
struct parcel {
	uint32_t type;
	uint64_t id;
	const void *head, *tail;
	size_t head_size, tail_size;
	const int *fd; /* NULL, or a negative one, if there is none */
};

/* A message that has been received, or is being. It owns its body and its descriptor. */
struct message {
	uint32_t type;
	uint64_t id;
	int fd; /* or -1 */
	struct byte_vec body;
	bool has_lost_fd; /* one was sent, and the kernel has dropped it because we have no room for it */
	bool is_partial;  /* after -EAGAIN; the next call goes on with it */
};

#define MESSAGE_EMPTY ((struct message){ .fd = -1 })

/* A view of a whole message, wherever its bytes lie. Whoever takes the descriptor leaves -1 in its place. */
struct delivery {
	uint32_t type;
	uint64_t id;
	struct cursor body;
	int fd;
	bool has_lost_fd;
};

int message_socket_pair(int *ret_ours, int *ret_theirs);

/* For a socket that blocks, which threads may share. */
int message_send(int socket, const struct parcel *parcel);

/* For one that does not. `offset` starts at 0, and after -EAGAIN says where in the body to go on. */
int message_send_from(int socket, const struct parcel *parcel, size_t *offset);

/* Reuses `message`, closing the descriptor it held. 1 for a message, 0 when the peer has gone. Threads that share
 * a socket must take turns. Even one that blocks gives -EAGAIN for a stray piece of a message that another began. */
int message_receive(int socket, struct message *message);

/* A request and its answer on a socket that blocks, for callers outside the loop, who may wait. It gives the request
 * an id, and skips the late answers to earlier ones. -ETIMEDOUT if nothing comes for that long, and -EPIPE if the peer
 * has gone. */
int message_call(int socket, struct parcel request, uint64_t timeout_ns, struct message *answer);

void message_done(struct message *message);

static inline size_t parcel_size(const struct parcel *parcel)
{
	return parcel->head_size + parcel->tail_size;
}

static inline bool parcel_has_fd(const struct parcel *parcel)
{
	return parcel->fd && *parcel->fd >= 0;
}

/* `out` has room for parcel_size() bytes. */
void parcel_copy_body(const struct parcel *parcel, char *out);

static inline struct cursor message_cursor(const struct message *message)
{
	return cursor_over(message->body.items, message->body.n);
}
