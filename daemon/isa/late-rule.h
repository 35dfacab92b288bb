/* late-rule: what the instructions say of one address that has been sampled, where no table tells enough. */
#pragma once

#include "daemon/isa/derived-rule.h"
#include "daemon/isa/exit-rule.h"

/* An address is asked about with these bits if it is a return address, and if it needs no rule. */
#define LATE_RULE_FOLLOWS_CALL (UINT64_C(1) << 63)
#define LATE_RULE_HAS_CFI (UINT64_C(1) << 62)

/* It has at most one kind of rule, and no padding, so it can be compared by its bytes. */
struct late_rule {
	uint16_t lacks_call;          /* no call precedes this "return address", so it was planted, or is none */
	uint16_t is_entering_handler; /* as x86-blocks.h has it, if the function is an unwinder */
	struct derived_rule derived;
	struct exit_rule exit;
};
