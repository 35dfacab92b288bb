/* arm64-rule: derived rules on arm64, where a call leaves its return address in the link register.
 * A function may save that anywhere in its frame, so DERIVED_BY_SP and DERIVED_BY_FP divide their bits in another way
 * than on x86. A frame record is the caller's frame pointer with the return address just above it. A DERIVED_BY_FP with
 * nothing else set is a frame record in a frame of unknown size. */
#pragma once

#include "daemon/isa/derived-rule.h"

/* What the first stub of a lazy PLT pushes for the loader. The link register is the upper word. */
#define ARM64_PLT_SAVED_SIZE 16

/* In bytes. */
struct arm64_frame {
	int64_t size;       /* from the stack pointer to the CFA */
	int64_t link_depth; /* of the return address below the CFA, or 0 if it is in its register */
	bool has_record;    /* the frame pointer is saved just below the return address */
};

/* The arguments are as in struct arm64_frame. DERIVED_NONE for a frame that no rule can describe. */
struct derived_rule arm64_rule_by_sp(int64_t frame_size, int64_t link_depth, bool has_record);

/* The frame pointer points at the record. */
struct derived_rule arm64_rule_by_fp(int64_t link_depth);

/* What those two have packed. */
struct arm64_frame arm64_rule_unpack(struct derived_rule rule);
