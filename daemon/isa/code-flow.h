/* code-flow: unwind rules from the instructions, for code that has no CFI: musl, assembly, a JIT's stubs.
 * It follows each function's branches and what they do to the stack. A rule is kept only if all paths agree on it.
 * `isa` is never ISA_OTHER. */
#pragma once

#include "common/cursor.h"
#include "common/hash.h"
#include "daemon/isa/derived-rule.h"

struct code_piece {
	uint64_t address;
	struct cursor bytes;
};

/* A zeroed set is empty. */
struct function_starts {
	struct index_hash addresses;
};

static inline int function_starts_add(struct function_starts *starts, uint64_t address)
{
	return index_hash_put(&starts->addresses, address, true);
}

static inline void function_starts_done(struct function_starts *starts)
{
	index_hash_done(&starts->addresses);
}

/* Adds what the piece calls or takes the address of, and where it builds a frame. */
int code_flow_find_starts(struct code_piece piece, enum isa isa, struct function_starts *starts);

int code_flow_derive(struct code_piece piece, enum isa isa, const struct function_starts *starts,
		     struct derived_table *out);

/* The rule at the first of these bytes, if a prologue or a return follows before any call. */
struct derived_rule code_flow_look_ahead(struct cursor bytes, enum isa isa);

/* Up to the first instruction that does not reach the next. */
size_t code_flow_straight_size(struct cursor bytes, enum isa isa);
