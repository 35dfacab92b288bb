/* late-rule: what the instructions say of one address that has been sampled, and has no rule in any table. */
#pragma once

#include "daemon/isa/derived-rule.h"
#include "daemon/isa/exit-rule.h"

/* An address is asked about with this bit if it is a return address. */
#define LATE_RULE_FOLLOWS_CALL (UINT64_C(1) << 63)

/* At most one member says anything. It has no padding, so it can be compared by its bytes. */
struct late_rule {
	uint32_t lacks_call; /* no call precedes this "return address", so it was planted, or is none */
	struct derived_rule derived;
	struct exit_rule exit;
};
