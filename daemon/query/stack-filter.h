/* stack-filter: which stacks --focus and --ignore select. It goes by the names that the viewer would be shown, so that
 * a pattern can tell nothing of what is hidden from them. */
#pragma once

#include "daemon/query/paths.h"

struct stack_filter {
	struct pattern focus, ignore;
	struct profile names;
	struct paths paths;
	struct byte_vec function_matches, path_matches;
	uint8_t reason_matches[N_WAIT_REASONS];
};

/* It must not move afterwards. Call stack_filter_done() also after a failure; a zeroed filter needs nothing. */
int stack_filter_init(struct stack_filter *filter, struct period *period, struct complaint *why);
void stack_filter_done(struct stack_filter *filter);

/* For a stack of the part that `paths` has last begun: 1 if it is selected, 0 if not, or -ENOMEM. */
int stack_filter_selects(struct stack_filter *filter, uint32_t stack, enum wait_reason reason);
