/* walk-rules: finds the rule that leads from a frame to its caller. All give NULL if there is none, and a rule is valid
 * until the next call. */
#pragma once

#include "daemon/unwind/walk.h"

/* From the CFI, or else from what else is known of the file. */
const struct cfi_rule *walk_file_rule(struct walk *walk, const struct arch *arch, struct frame frame);

/* For a leaf that has no rule because it is in a clone system call. */
const struct cfi_rule *walk_rule_in_clone(struct walk *walk, const struct frame_state *state);

/* The true rule if the state is in glibc's arm64 resolver for lazy binding, and otherwise `rule`. */
const struct cfi_rule *walk_mend_resolver_rule(struct walk *walk, const struct frame_state *state,
					       const struct cfi_rule *rule);

/* NULL also if the rule leads to something that is not code. */
const struct cfi_rule *walk_try_late_rule(struct walk *walk, const struct frame_state *state,
					  const struct late_rule *late);

/* For code of which nothing is known: its frame pointer if that passes the checks, or a JIT's instructions. It pushes
 * an unknown frame where the rule may skip a caller. */
const struct cfi_rule *walk_guess_rule(struct walk *walk, const struct frame_state *state, struct frame frame,
				       bool was_interrupted);
