/* origin: where and when a recording was made. */
#pragma once

#include "common/hash.h"
#include "daemon/code/build-id.h"

DEFINE_HASH(time_by_id, uint32_t, uint64_t);

/* What tells whether the files and the kernel here are the ones that were recorded. */
struct recording_origin {
	uint64_t created_wall_ns, finished_wall_ns;
	const struct time_by_id *exits; /* the last of each pid's main thread; empty once all has been played */
	char host[65], kernel_release[65];
	struct build_id kernel_build_id;
	bool has_names;       /* it is a saved profile, which needs nothing of this machine */
	uint64_t kernel_text; /* the address of _text, or 0 */
	/* perf's own arguments, each ended by '\0', and then an empty one. There are none if they do not all fit. */
	char command[4096];
};
