/* arch: what the unwinder must know of an architecture. Register numbers are DWARF's. */
#pragma once

#include "daemon/roles/protocol.h"
#include "daemon/unwind/rules/cfi.h"

/* A frame's registers, and the part of the stack that was copied. What was not captured is never assumed. */
struct frame_state {
	const struct arch *arch;
	uint64_t pc;
	uint64_t registers[CFI_REGISTERS_MAX];
	uint64_t known; /* a bit for each register */
	bool sp_is_lower_bound;
	bool is_on_other_stack; /* the bytes are those of the stack that the thread has switched from */
	uint64_t stack_start;
	struct cursor stack;
};

struct arch {
	enum isa isa;
	unsigned word_size;
	unsigned sp, fp, pc;
	unsigned link;               /* where a call leaves its return address, or 0 if it pushes that */
	uint64_t callee_saved;       /* a bit for each register that a function must preserve */
	const uint8_t *perf_numbers; /* for each register, its bit in perf's mask; NULL if they are the same */
	unsigned n_registers;

	unsigned system_call_size;
	bool (*is_in_system_call)(const struct frame_state *state);
	bool (*is_new_thread)(const struct frame_state *state); /* if it is in one */

	/* NULL where return addresses are never signed. */
	uint64_t (*strip_signature)(uint64_t address);

	/* lld writes no CFI for its stubs, and on arm64 no linker does. */
	void (*plt_rule)(const struct arch *arch, enum plt_kind kind, uint64_t offset, struct cfi_rule *ret);
};

/* It is built everywhere, for the tests. */
extern const struct arch arch_arm64;

/* NULL if the sample has no user registers. */
const struct arch *arch_for_abi(uint64_t registers_abi);

const struct arch *arch_native(void);

/* The registers to ask the kernel for. */
uint64_t arch_registers_mask(void);

static inline uint64_t arch_code_address(const struct arch *arch, uint64_t return_address)
{
	return arch->strip_signature ? arch->strip_signature(return_address) : return_address;
}

static inline bool frame_register(const struct frame_state *state, uint64_t number, uint64_t *ret)
{
	if (number >= CFI_REGISTERS_MAX || !(state->known >> number & 1))
		return false;
	*ret = state->registers[number];
	return true;
}

static inline bool frame_memory(const struct frame_state *state, uint64_t address, unsigned size, uint64_t *ret)
{
	uint64_t offset = address - state->stack_start;

	if (offset >= state->stack.left || size > state->stack.left - offset)
		return false;
	if (size == sizeof(*ret)) {
		memcpy(ret, state->stack.at + offset, sizeof(*ret));
		return true;
	}
	*ret = 0;
	memcpy(ret, state->stack.at + offset, MIN(size, sizeof(*ret)));
	return true;
}
