/* walk-chain: goes on along the chain of frame pointers that the kernel has followed.
 * The kernel does that whether or not the code keeps them. The rules tell which of its steps are true. Both calls say
 * whether they have reached a root. */
#pragma once

#include "daemon/unwind/walk.h"

/* For a sample that has nothing but the chain. */
bool walk_whole_chain(struct walk *walk, struct cursor chain);

/* From the last frame in the copy, whose state is `last` and whose rule the walk has. */
bool walk_rest_of_chain(struct walk *walk, const struct frame_state *leaf, const struct frame_state *last);
