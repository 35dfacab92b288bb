/* step: applies one rule, turning a frame's registers into its caller's. */
#pragma once

#include "daemon/unwind/arch.h"

/* False if the sample has no user registers. */
bool frame_state_from_sample(const struct sample *sample, struct frame_state *state);

static inline bool rule_is_go(const struct cfi_rule *rule)
{
	return rule->derived_kind == DERIVED_GO || rule->derived_kind == DERIVED_GO_INTERRUPT ||
	       rule->derived_kind == DERIVED_GO_CALLBACK;
}

static inline bool rule_leaves_goroutine(const struct cfi_rule *rule)
{
	return rule->derived_kind == DERIVED_GO_SWITCH || rule->derived_kind == DERIVED_GO_BY_FP;
}

/* Only an exception's unwinder saves the first two registers, in which it passes the exception to a handler. */
static inline bool rule_is_of_unwinder(const struct cfi_rule *rule)
{
	return rule->n_saved > 2 && rule->saved[0].target == 0 && rule->saved[1].target == 1 && !rule->is_signal_frame;
}

/* False, with the state undefined, if the caller cannot be known from what was captured. */
bool frame_state_step(struct frame_state *state, const struct cfi_rule *rule);

/* Where the return address lies. False if that is not simply at an offset from a known CFA. */
bool frame_return_slot(const struct frame_state *state, const struct cfi_rule *rule, uint64_t *ret);

/* Where the frame pointer is saved, from the CFA, if the return address is saved just above it. */
bool rule_frame_record(const struct arch *arch, const struct cfi_rule *rule, int64_t *ret_offset);

/* Makes up for a stack pointer that is only a lower bound, through the frame's own record. False if the rule needs the
 * stack pointer and there is no such record. */
bool frame_state_settle_sp(struct frame_state *state, const struct cfi_rule *rule);

/* Whether the rule finds the CFA by adding `ret_addend` to a word that lies below the stack pointer. */
bool cfa_is_in_red_zone(const struct arch *arch, const struct cfi_rule *rule, int64_t *ret_addend);
