/* arm64-decode: what an instruction does to the stack, to the link register and to the flow of control. */
#pragma once

#include "common/cursor.h"
#include "daemon/isa/isa.h"

#define ARM64_NO_REGISTER 0xff

enum arm64_effect {
	ARM64_OTHER,
	ARM64_PADDING,
	ARM64_CONSTANT, /* `first` becomes `operand` */
	/* `first` and `second`, at `offset` from the stack pointer, to which `operand` is then added. */
	ARM64_STORE,
	ARM64_LOAD,
	ARM64_ADD_TO_SP,          /* `operand` */
	ARM64_ADD_REGISTER_TO_SP, /* `first` times `operand` */
	ARM64_SET_FP,             /* to the stack pointer plus `operand` */
	ARM64_SP_FROM_FP,         /* plus `operand` */
	ARM64_SET_SP,             /* to something that is not followed */
	ARM64_LINK_FROM_RECORD,   /* through the frame pointer */
	ARM64_SYSTEM_CALL,
	ARM64_CALL_INDIRECT,
	/* For these three, `operand` is the distance from the instruction's start. */
	ARM64_CALL,
	ARM64_BRANCH,
	ARM64_JUMP,
	/* Like a jump, these never reach the next instruction. */
	ARM64_JUMP_INDIRECT, /* to `first` */
	ARM64_RETURN,
	ARM64_TRAP, /* or not an instruction */
};

struct arm64_instruction {
	enum arm64_effect effect;
	uint8_t first, second;
	uint32_t written; /* a bit for each register that ordinary arithmetic or a load overwrites */
	int32_t offset;
	int64_t operand;
};

/* A trap if `offset` is outside the code. */
struct arm64_instruction arm64_decode(struct cursor code, size_t offset);

/* The address that "adrp; ldr" reads, or 0 if the code at `address` is something else. */
uint64_t arm64_loaded_address(struct cursor code, uint64_t address);

static inline bool arm64_ends_flow(struct arm64_instruction instruction)
{
	return instruction.effect >= ARM64_JUMP;
}

static inline bool arm64_writes(struct arm64_instruction instruction, unsigned number)
{
	return number < ARM64_SP && instruction.written >> number & 1;
}

/* Where a load or a store has the register, from the stack pointer before it. */
static inline bool arm64_transfers(struct arm64_instruction instruction, unsigned number, int32_t *ret_offset)
{
	*ret_offset = instruction.offset + (instruction.first == number ? 0 : 8);
	return instruction.first == number || instruction.second == number;
}

/* A frame record is the frame pointer, and the link register just above it. */
static inline bool arm64_transfers_record(struct arm64_instruction instruction)
{
	return instruction.first == ARM64_FP && instruction.second == ARM64_LINK;
}

/* A store that makes its own room is a function's first use of the stack. */
static inline bool arm64_pushes_record(struct arm64_instruction instruction)
{
	return instruction.effect == ARM64_STORE && arm64_transfers_record(instruction) && instruction.operand < 0;
}
