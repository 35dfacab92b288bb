#include "daemon/helper/message.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/io.h"

#define PACKET_BODY_MAX (32 * KIB)

enum {
	FD_BODY,
	FD_PASSENGER,
	N_FDS
};

struct packet_header {
	uint32_t type;
	uint8_t has_fd[N_FDS];
	uint16_t padding;
};

union control {
	struct cmsghdr alignment;
	char bytes[CMSG_SPACE(N_FDS * sizeof(int))];
};

int message_socket_pair(int *ret_ours, int *ret_theirs)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return negative_errno();
	*ret_ours = pair[0];
	*ret_theirs = pair[1];
	return 0;
}

static int spill_body(const struct parcel *parcel)
{
	_cleanup_close_ int fd = memfd_create("profd-message", MFD_CLOEXEC);
	int r;

	if (fd < 0)
		return negative_errno();
	r = write_all(fd, parcel->head, parcel->head_size) ?: write_all(fd, parcel->tail, parcel->tail_size);
	return r < 0 ? r : TAKE_FD(fd);
}

int message_send(int socket, const struct parcel *parcel)
{
	struct packet_header header = { .type = parcel->type };
	struct iovec parts[] = {
		{ &header, sizeof(header) },
		{ (void *)parcel->head, parcel->head_size },
		{ (void *)parcel->tail, parcel->tail_size },
	};
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	_cleanup_close_ int body_fd = -1;
	union control control = {};
	int fds[N_FDS];
	size_t n_fds = 0;

	if (parcel->head_size + parcel->tail_size > MESSAGE_SIZE_MAX)
		return -EMSGSIZE;
	if (parcel->head_size + parcel->tail_size > PACKET_BODY_MAX) {
		body_fd = spill_body(parcel);
		if (body_fd < 0)
			return body_fd;
		packet.msg_iovlen = 1;
		header.has_fd[FD_BODY] = true;
		fds[n_fds++] = body_fd;
	}
	if (parcel->fd && *parcel->fd >= 0) {
		header.has_fd[FD_PASSENGER] = true;
		fds[n_fds++] = *parcel->fd;
	}
	if (n_fds > 0) {
		control.alignment = (struct cmsghdr){
			.cmsg_level = SOL_SOCKET,
			.cmsg_type = SCM_RIGHTS,
			.cmsg_len = CMSG_LEN(n_fds * sizeof(int)),
		};
		memcpy(CMSG_DATA(&control.alignment), fds, n_fds * sizeof(int));
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(n_fds * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) < 0 ? negative_errno() : 0;
}

static int read_spilled_body(int fd, struct byte_vec *body)
{
	/* Only a memfd has seals. Anything else might block us. */
	if (fcntl(fd, F_GET_SEALS) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -EBADMSG;
	return read_to_end(fd, MESSAGE_SIZE_MAX, body);
}

int message_receive(int socket, struct message *message)
{
	struct packet_header header = {};
	union control control = {};
	struct iovec parts[] = { { &header, sizeof(header) }, { NULL, PACKET_BODY_MAX } };
	struct msghdr packet = {
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int fds[N_FDS] = { -1, -1 }, r = 0;
	ssize_t size;

	closep(&message->fd);
	message->body.n = 0;
	if (message->body.capacity > 2 * PACKET_BODY_MAX)
		byte_vec_done(&message->body);
	if (byte_vec_reserve(&message->body, PACKET_BODY_MAX) < 0)
		return -ENOMEM;
	parts[1].iov_base = message->body.items;

	size = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
	if (size <= 0)
		return size < 0 && errno != ECONNRESET ? negative_errno() : 0;
	if (CMSG_FIRSTHDR(&packet))
		memcpy(fds, CMSG_DATA(&control.alignment), MIN(control.alignment.cmsg_len - CMSG_LEN(0), sizeof(fds)));

	message->type = header.type;
	if (header.has_fd[FD_PASSENGER])
		message->fd = TAKE_FD(fds[header.has_fd[FD_BODY] ? 1 : 0]);
	if ((size_t)size < sizeof(header) || packet.msg_flags & MSG_TRUNC)
		r = -EBADMSG;
	else if (header.has_fd[FD_BODY])
		r = read_spilled_body(fds[0], &message->body);
	else
		message->body.n = (size_t)size - sizeof(header);

	ARRAY_FOREACH(fd, fds)
		closep(fd);
	return r < 0 ? r : 1;
}

void message_done(struct message *message)
{
	closep(&message->fd);
	byte_vec_done(&message->body);
}
