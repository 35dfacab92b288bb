#include <linux/perf_event.h>

#include "daemon/isa/arm64-rule.h"
#include "daemon/unwind/arch.h"

#define BITS_BELOW(number) ((UINT64_C(1) << (number)) - 1)

#define FIRST_CALLEE_SAVED 19
#define CALL_NUMBER 8

#define PLT_HEADER_SIZE 32

/* A signature takes the bits between the address and this one. */
#define SIGNATURE_END 55
#define USUAL_ADDRESS_BITS 48

enum system_call {
	CALL_EXIT = 93,
	CALL_EXIT_GROUP = 94,
	CALL_SIGRETURN = 139,
	CALL_CLONE = 220,
	CALL_EXECVE = 221,
	CALL_EXECVEAT = 281,
	CALL_CLONE3 = 435,
};

/* No register shows a system call. The numbers of those that the unwinder cares about are seldom left lying, though. */
static bool is_in_system_call(const struct frame_state *state)
{
	switch (state->registers[CALL_NUMBER]) {
	case CALL_EXIT:
	case CALL_EXIT_GROUP:
	case CALL_SIGRETURN:
	case CALL_CLONE:
	case CALL_EXECVE:
	case CALL_EXECVEAT:
	case CALL_CLONE3:
		return true;
	default:
		return false;
	}
}

/* Its result is 0. A child that was given no stack goes on in its parent's frames, but so does that of
 * glibc's vfork. */
static bool is_new_thread(const struct frame_state *state)
{
	uint64_t number = state->registers[CALL_NUMBER];

	return state->registers[0] == 0 &&
	       (number == CALL_CLONE3 || (number == CALL_CLONE && state->registers[1] == state->registers[ARM64_SP]));
}

/* How many bits an address has is the kernel's choice, which the CPU knows. One that cannot sign ignores xpaclri. */
static uint64_t address_mask(void)
{
	uint64_t mask = BITS_BELOW(SIGNATURE_END);

#ifdef __aarch64__
	__asm__("mov x30, %0; hint #7; mov %0, x30" : "+r"(mask) : : "x30");
#endif
	return mask == BITS_BELOW(SIGNATURE_END) ? BITS_BELOW(USUAL_ADDRESS_BITS) : mask;
}

/* This leaves an unsigned address as it is, so there is no need to follow DW_CFA_AARCH64_negate_ra_state. */
static uint64_t strip_signature(uint64_t address)
{
	return address & address_mask();
}

/* Only the first stub of a lazy table uses the stack, from its first instruction that is not a landing. */
static void plt_rule(const struct arch *arch, enum plt_kind kind, uint64_t offset, struct cfi_rule *ret)
{
	uint64_t store_offset = kind == PLT_LAZY_IBT ? ARM64_INSTRUCTION_SIZE : 0;
	bool has_saved = kind != PLT_JUMPS && offset > store_offset && offset < PLT_HEADER_SIZE;

	derived_rule_expand(arm64_rule_by_sp(has_saved ? ARM64_PLT_SAVED_SIZE : 0, 0, false), ISA_ARM64, ret);
	ret->derived_kind = DERIVED_NONE;
}

const struct arch arch_arm64 = {
	.isa = ISA_ARM64,
	.word_size = 8,
	.sp = ARM64_SP,
	.fp = ARM64_FP,
	.pc = ARM64_PC,
	.link = ARM64_LINK,
	.callee_saved = BITS_BELOW(ARM64_LINK) & ~BITS_BELOW(FIRST_CALLEE_SAVED),
	.n_registers = ARM64_PC + 1,
	.system_call_size = ARM64_INSTRUCTION_SIZE,
	.is_in_system_call = is_in_system_call,
	.is_new_thread = is_new_thread,
	.strip_signature = strip_signature,
	.plt_rule = plt_rule,
};

#ifdef __aarch64__
/* 32-bit ARM has unwind tables of another kind. */
const struct arch *arch_for_abi(uint64_t registers_abi)
{
	return registers_abi == PERF_SAMPLE_REGS_ABI_64 ? &arch_arm64 : NULL;
}

const struct arch *arch_native(void)
{
	return &arch_arm64;
}

uint64_t arch_registers_mask(void)
{
	return BITS_BELOW(arch_arm64.n_registers);
}
#endif
