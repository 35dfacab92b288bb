/* walk-generated: steps over an interpreter's generated code by what its runtime is known to do with the stack. */
#pragma once

#include "daemon/unwind/walk.h"

/* For a frame in generated code. NULL if the process has no such runtime, or the stack does not bear its rule out.
 * Code that runs in the evaluator's own frame is shown as the evaluator's first instruction. */
const struct cfi_rule *walk_rule_of_interpreter(struct walk *walk, const struct frame_state *state,
						struct frame *shown);

/* The same by the runtime's may_end_generated_frame(), as a last resort. */
const struct cfi_rule *walk_search_frame_end(struct walk *walk, const struct frame_state *state);
