#include "daemon/capture/proc/notices.h"

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <stddef.h>

#include "common/sort.h"

#define BUFFER_SIZE (1024 * 1024)
#define NOTICES_PER_TURN 4096
#define KERNEL_UEVENT_GROUP 1

#define EVENT_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))

static int open_group(int protocol, uint32_t group)
{
	_cleanup_close_ int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = group };

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return negative_errno();
	(void)setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ BUFFER_SIZE }, sizeof(int));
	return TAKE_FD(fd);
}

/* Returns the size, which is 0 for a message that is not the kernel's. */
static int receive(int fd, void *buffer, size_t size)
{
	struct sockaddr_nl sender = {};
	ssize_t n_read = recvfrom(fd, buffer, size, 0, (struct sockaddr *)&sender, &(socklen_t){ sizeof(sender) });

	if (n_read < 0)
		return negative_errno();
	/* Only the kernel has the address 0. */
	return sender.nl_pid == 0 ? (int)n_read : 0;
}

static int receive_event(int fd, struct proc_event *ret)
{
	char message[EVENT_OFFSET + sizeof(*ret)] = {};
	int r = receive(fd, message, sizeof(message));

	memcpy(ret, message + EVENT_OFFSET, sizeof(*ret));
	return r;
}

/* Every fork, exec and exit would come too. */
static int accept_only_owners_and_answers(int fd)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, what)),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, ~htonl(PROC_EVENT_UID), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	struct sock_fprog program = { ARRAY_SIZE(code), code };

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0 ? negative_errno() : 0;
}

static int subscribe(int fd)
{
	const enum proc_cn_mcast_op operation = PROC_CN_MCAST_LISTEN;
	const struct cn_msg envelope = { .id = { CN_IDX_PROC, CN_VAL_PROC }, .len = sizeof(operation) };
	const struct nlmsghdr header = { .nlmsg_len = EVENT_OFFSET + sizeof(operation), .nlmsg_type = NLMSG_DONE };
	char message[EVENT_OFFSET + sizeof(operation)];
	struct proc_event answer;

	memcpy(mempcpy(mempcpy(message, &header, sizeof(header)), &envelope, sizeof(envelope)), &operation,
	       sizeof(operation));
	if (send(fd, message, sizeof(message), 0) < 0)
		return negative_errno();
	/* The kernel answers at once, or from another namespace not at all. */
	if (receive_event(fd, &answer) <= 0)
		return -EOPNOTSUPP;
	return answer.what == PROC_EVENT_NONE && answer.event_data.ack.err != 0 ? -EPERM : 0;
}

int notices_open_owners(void)
{
	_cleanup_close_ int fd = open_group(NETLINK_CONNECTOR, CN_IDX_PROC);
	int r;

	if (fd < 0)
		return fd;
	r = accept_only_owners_and_answers(fd);
	if (r < 0)
		return r;
	r = subscribe(fd);
	if (r < 0)
		return r;
	return TAKE_FD(fd);
}

int notices_read_owners(int fd, struct owner_change_vec *changes)
{
	struct proc_event event;
	bool has_lost = false;

	for (int i = 0, r = 0; i < NOTICES_PER_TURN && (r >= 0 || r == -ENOBUFS); i++) {
		r = receive_event(fd, &event);
		has_lost |= r == -ENOBUFS;
		/* The C library changes every thread's user, so the main thread speaks for the process. */
		if (r > 0 && event.what == PROC_EVENT_UID &&
		    event.event_data.id.process_pid == event.event_data.id.process_tgid)
			has_lost |= owner_change_vec_push(
					    changes, (struct owner_change){ event.timestamp_ns,
									    (uint32_t)event.event_data.id.process_tgid,
									    event.event_data.id.e.euid }) < 0;
	}
	return VEC_SORT_BY_KEY(changes) < 0 || has_lost ? -ENOBUFS : 0;
}

int notices_open_devices(void)
{
	return open_group(NETLINK_KOBJECT_UEVENT, KERNEL_UEVENT_GROUP);
}

struct device_changes notices_read_devices(int fd)
{
	struct device_changes changes = {};

	for (int i = 0, r = 0; i < NOTICES_PER_TURN && (r >= 0 || r == -ENOBUFS); i++) {
		char subject[48] = "";

		r = receive(fd, subject, sizeof(subject) - 1);
		if (r == -ENOBUFS)
			changes = (struct device_changes){ true, true, true };
		if (r <= 0)
			continue;
		changes.modules |= startswith(subject, "add@/module/") || startswith(subject, "remove@/module/");
		changes.cpu_offline |= !!startswith(subject, "offline@/devices/system/cpu/");
		changes.cpu_online |= !!startswith(subject, "online@/devices/system/cpu/");
	}
	return changes;
}
