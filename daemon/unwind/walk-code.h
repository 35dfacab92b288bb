/* walk-code: rules from the instructions at a frame's address, where no table has one.
 * A worker reads a file's, and a JIT's are read from the process. Either may set the walk's `must_wait`. */
#pragma once

#include "daemon/unwind/walk.h"

/* For a frame in a file. NULL if there is none, or not yet. It is valid until the catalog next changes. */
const struct late_rule *walk_late_rule(struct walk *walk, struct frame frame, bool was_interrupted);

/* The rest are for a frame in generated code. This looks only for a prologue or an epilogue within the next few
 * instructions, which is all that code with frame pointers needs. False if they cannot be had, or not yet. */
bool walk_look_ahead(struct walk *walk, const struct frame_state *state, struct frame frame, struct derived_rule *ret);

/* This follows them to the function's return. The rule is empty if that fails. */
struct late_rule walk_find_exit(struct walk *walk, const struct frame_state *state, bool was_interrupted);
