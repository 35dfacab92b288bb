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

/* `word_size` is 8 or 4. */
struct x86_instruction x86_decode(struct cursor code, unsigned word_size);

static inline bool x86_ends_flow(struct x86_instruction instruction)
{
	return instruction.effect >= X86_JUMP;
}
