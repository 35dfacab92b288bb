/* file-audience: who may read a file, by the modes of it and of its directories. The opener can read everything, so it
 * must work out what the users who see the result could have read themselves. It blocks. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define GATES_MAX 8

/* A file or directory that is closed to others. */
struct gate {
	uid_t owner;
	gid_t group;
	bool admits_group;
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
