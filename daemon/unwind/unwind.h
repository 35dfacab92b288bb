/* unwind: a sample -> its frames, kernel and user in one stack.
 * Where a caller cannot be known, the stack ends and is marked as truncated. A sample that meets something which is not
 * ready may wait, and then goes on from the frame at which it stopped. */
#pragma once

#include "daemon/unwind/walk.h"

struct unwind_checkpoint;

/* What a sample keeps from one attempt to the next. It is zeroed before the first, and owns all of it. */
struct unwind_progress {
	struct mapping *awaited;              /* NULL if it waits for something else than a file */
	struct unwind_checkpoint *checkpoint; /* NULL if it begins at its leaf */
	struct code_walk *code_walks;         /* the latest, or NULL */
	size_t n_stack_bytes;                 /* of its copy that the sample can still need, or 0 for all */
};

void unwind_progress_done(struct unwind_progress *progress);
size_t unwind_progress_bytes(const struct unwind_progress *progress);

/* False if another attempt would certainly get no further. */
bool unwind_is_worth_resuming(const struct unwind_progress *progress);

/* Makes a stack of at least one frame, whose images are valid until the catalog or the machine next expires, or the
 * progress is done with. If the request can wait and something is not ready, it returns false instead. */
bool unwind(const struct unwind_request *request, struct unwind_progress *progress, struct stack *stack);
