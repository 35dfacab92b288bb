/* notices: what no record tells, but the kernel sends over netlink: that a process has become another user, and that a
 * module or a CPU has come or gone. Neither socket blocks. */
#pragma once

#include "common/vec.h"
#include "daemon/capture/record.h"

struct owner_change {
	uint64_t time_ns;
	uint32_t pid, uid;
};

DEFINE_VEC(owner_change_vec, struct owner_change);

/* It takes CAP_NET_ADMIN, and the machine's own namespaces for pids, users and the network. */
int notices_open_owners(void);

/* Appends the changes that have come, and sorts. -ENOBUFS if some were lost. */
int notices_read_owners(int fd, struct owner_change_vec *changes);

int notices_open_devices(void);

/* What may have happened since the last call. */
struct device_changes {
	bool modules, cpu_offline, cpu_online;
};

struct device_changes notices_read_devices(int fd);
