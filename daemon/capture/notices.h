/* notices: what no record tells, but the kernel sends over netlink: that a process has become another user, and that a
 * module has come or gone. Neither socket blocks. */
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

int notices_open_modules(void);

/* Whether a module may have come or gone since the last call. */
bool notices_read_modules(int fd);
