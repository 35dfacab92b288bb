/* message: what the loop, the opener and the symbol workers send each other over SOCK_SEQPACKET sockets.
 * A message is a type, a body and at most one descriptor. A body too large for one packet travels in several, so
 * that it arrives even where no descriptor is left. All ends run the same executable, so bodies are plain structs. */
#pragma once

#include "common/cursor.h"
#include "common/vec.h"

#define MESSAGE_SIZE_MAX (64 * MIB)

struct message {
	uint32_t type;
	int fd; /* or -1 */
	struct byte_vec body;
	bool has_lost_fd; /* one was sent, and the kernel has dropped it because we have no room for it */
	bool is_partial;  /* after -EAGAIN; the next call goes on with it */
};

#define MESSAGE_EMPTY ((struct message){ .fd = -1 })

/* A message to send. The body is `head` followed by `tail`; all of it, and the descriptor, stay the caller's. */
struct parcel {
	uint32_t type;
	const void *head, *tail;
	size_t head_size, tail_size;
	const int *fd; /* or NULL */
};

int message_socket_pair(int *ret_ours, int *ret_theirs);

/* For a socket that blocks, which threads may share. */
int message_send(int socket, const struct parcel *parcel);

/* For one that does not. `offset` starts at 0, and after -EAGAIN says where in the body to go on. */
int message_send_from(int socket, const struct parcel *parcel, size_t *offset);

/* Reuses `message`, closing the descriptor it held. 1 for a message, 0 when the peer has gone. Threads that share
 * a socket must take turns. Even one that blocks gives -EAGAIN for a stray piece of a message that another began. */
int message_receive(int socket, struct message *message);

void message_done(struct message *message);

static inline struct cursor message_cursor(const struct message *message)
{
	return cursor_over(message->body.items, message->body.n);
}
