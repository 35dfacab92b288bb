/* arm64-rule: derived rules on arm64, where a call leaves its return address in the link register.
 * A function may save that anywhere in its frame, so DERIVED_BY_SP and DERIVED_BY_FP divide their bits in another way
 * than on x86. A DERIVED_BY_FP with nothing else set is a frame record in a frame of unknown size. */
#pragma once

#include "daemon/unwind/rules/derived-rule.h"

/* What the first stub of a lazy PLT pushes for the loader. The link register is the upper word. */
#define ARM64_PLT_SAVED_SIZE 16

/* In bytes. DERIVED_NONE for a frame that no rule can describe. `link_depth` is below the CFA, or 0 if the return
 * address is in its register. With `has_record`, the frame pointer is saved just below it. */
struct derived_rule arm64_rule_by_sp(int64_t frame_size, int64_t link_depth, bool has_record);

/* The frame pointer points at the record. */
struct derived_rule arm64_rule_by_fp(int64_t link_depth);

/* Fills in what derived_rule_expand() has cleared. */
void arm64_rule_expand(struct derived_rule rule, struct cfi_rule *ret);
