/* file-audience: who may read a file, by the modes and POSIX ACLs of it and of its directories. The opener can read
 * everything, so it must work out what the users who see the result could have read themselves. It blocks. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/hash.h"

#define GATES_MAX 8

/* A file or directory that is closed to someone. Its owner always passes, being free to change that. */
struct gate {
	uid_t owner;
	gid_t group;
	bool admits_group;   /* all of its members */
	bool admits_more;    /* than the owner, and than the group if that is admitted */
	struct digest rules; /* gates that have the same admit the same users */
};

/* Those who pass every gate. Zeroed, it is everyone. */
struct audience {
	struct gate gates[GATES_MAX];
	size_t n_gates;
};

/* Of an open file that is under that root. It fails for one that has been moved or deleted. */
int audience_of(int root_fd, int fd, struct audience *ret);

bool audience_includes(const struct audience *audience, const struct audience *other);

static inline bool audience_is_everyone(const struct audience *audience)
{
	return audience->n_gates == 0;
}
