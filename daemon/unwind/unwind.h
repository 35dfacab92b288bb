/* unwind: a sample -> its frames, kernel and user in one stack.
 * Where a caller cannot be known, the stack ends and is marked as truncated. */
#pragma once

#include "daemon/code/stack.h"
#include "daemon/machine/machine.h"
#include "daemon/unwind/live-memory.h"

struct unwind_request {
	const struct record *record;
	struct process *process; /* NULL if it is not known */
	struct catalog *catalog;
	struct live_memory *memory;
	bool can_wait;
};

/* Makes a stack of at least one frame, whose images are valid until the catalog or the machine next expires. If the
 * request can wait and something is not ready, it returns false instead, and the mapping if it is one. */
bool unwind(const struct unwind_request *request, struct stack *stack, struct mapping **ret_awaited);
