/* x86-decode: an instruction's length, and what it does to the stack and to the flow of control. */
#pragma once

#include "common/cursor.h"

enum x86_effect {
	X86_OTHER,
	X86_PADDING,
	X86_LANDING, /* endbr */
	X86_GROW,    /* the stack, by `operand` bytes, which may be negative */
	X86_PUSH_FP,
	X86_POP_FP,
	X86_STORE_FP, /* at the stack pointer plus `operand` */
	X86_CLEAR_FP,
	X86_LOAD_FP,
	X86_SET_FRAME, /* the frame pointer becomes the stack pointer */
	X86_LEAVE,
	X86_SET_SP, /* to something that is not followed */
	X86_SYSTEM_CALL,
	X86_CALL_INDIRECT,
	/* For these four, `operand` is the distance from the instruction's end. */
	X86_TAKE_ADDRESS,
	X86_CALL,
	X86_BRANCH,
	X86_JUMP,
	/* Like a jump, these never reach the next instruction. */
	X86_JUMP_INDIRECT,
	X86_RETURN,
	X86_TRAP, /* or not an instruction */
};

struct x86_instruction {
	enum x86_effect effect;
	unsigned length; /* at least 1 */
	int64_t operand;
};

#define X86_LENGTH_MAX 15

/* mov $rt_sigreturn, %rax; syscall */
#define X86_SIGNAL_TRAMPOLINE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"

/* As instructions number them. */
enum {
	X86_RAX,
	X86_RCX,
	X86_RDX,
	X86_RBX,
	X86_RSP,
	X86_RBP,
	X86_RSI,
	X86_RDI,
	X86_N_REGISTERS = 16,
	X86_NO_BASE = X86_N_REGISTERS, /* or the address has an index too */
	X86_NEXT_INSTRUCTION,
};

struct x86_fields {
	unsigned map; /* 0 for the first, then as VEX numbers them */
	uint8_t opcode, rex;
	bool is_vector, is_narrow, has_narrow_address, has_repeat;
	bool is_direct;            /* `base` is the operand itself, not an address */
	unsigned reg, base, third; /* with REX's extensions. Only VEX has the third. */
	int64_t displacement, immediate;
};

/* `word_size` is 8 or 4. What is not an instruction leaves the fields untouched. */
struct x86_instruction x86_decode_fields(struct cursor code, unsigned word_size, struct x86_fields *ret);

static inline struct x86_instruction x86_decode(struct cursor code, unsigned word_size)
{
	struct x86_fields unused;

	return x86_decode_fields(code, word_size, &unused);
}

/* A bit for each general register that a 64-bit instruction may change, other than by a push, a pop or a call. */
uint16_t x86_written_registers(const struct x86_fields *fields);

/* Whether the last of these bytes can be read as a call. */
bool x86_ends_with_call(struct cursor code, unsigned word_size);

static inline bool x86_may_begin_prologue(struct x86_instruction instruction)
{
	return instruction.effect == X86_LANDING || instruction.effect == X86_PUSH_FP ||
	       (instruction.effect == X86_GROW && instruction.operand > 0);
}

static inline bool x86_is_call(struct x86_instruction instruction)
{
	return instruction.effect == X86_CALL || instruction.effect == X86_CALL_INDIRECT;
}

static inline bool x86_ends_flow(struct x86_instruction instruction)
{
	return instruction.effect >= X86_JUMP;
}

static inline bool x86_is_signal_trampoline(struct cursor code)
{
	const size_t size = sizeof(X86_SIGNAL_TRAMPOLINE) - 1;

	return code.left >= size && memcmp(code.at, X86_SIGNAL_TRAMPOLINE, size) == 0;
}
