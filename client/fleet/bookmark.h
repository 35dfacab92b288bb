/* bookmark: how far "profctl push" has come, in a file that only one of them can have. */
#pragma once

#include "client/fleet/series.h"

struct bookmark {
	uint64_t window_s; /* the Unix time at which it begins; 0 for none */
	struct series_position position;
	size_t stacks_max; /* of a part, once the server has found one of this window too large; or 0 */
};

/* Returns the locked file. A new or damaged one gives a zeroed bookmark. Logs its failures. */
int bookmark_open(const char *directory, struct bookmark *ret);

/* It is on the disk when this returns. */
int bookmark_write(int fd, const struct bookmark *bookmark);
