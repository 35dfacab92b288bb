#include "daemon/isa/arm64-decode.h"

#define NOP 0xd503201f
#define V8_FILLER 0xcccccccc
#define LOAD_LINK_FROM_RECORD 0xf94007be /* ldr x30, [x29, #8] */

/* How a load or a store changes its base register. */
enum indexing {
	POST_INDEXED = 1,
	PRE_INDEXED = 3,
};

static uint32_t field(uint32_t word, unsigned lowest, unsigned width)
{
	return word >> lowest & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t word, unsigned lowest, unsigned width)
{
	return (int32_t)(word << (32 - lowest - width)) >> (32 - width);
}

static uint8_t target_of(uint32_t word)
{
	return (uint8_t)field(word, 0, 5);
}

static uint8_t source_of(uint32_t word)
{
	return (uint8_t)field(word, 5, 5);
}

static struct arm64_instruction with(enum arm64_effect effect, int64_t operand)
{
	return (struct arm64_instruction){
		.effect = effect, .first = ARM64_NO_REGISTER, .second = ARM64_NO_REGISTER, .operand = operand
	};
}

static struct arm64_instruction on_stack(uint32_t word, bool is_load, unsigned indexing, int32_t distance)
{
	struct arm64_instruction instruction = with(ARM64_OTHER, 0);

	if (source_of(word) == ARM64_SP) {
		instruction.effect = is_load ? ARM64_LOAD : ARM64_STORE;
		instruction.offset = indexing == POST_INDEXED ? 0 : distance;
		instruction.operand = indexing == POST_INDEXED || indexing == PRE_INDEXED ? distance : 0;
	}
	return instruction;
}

static struct arm64_instruction decode_pair(uint32_t word)
{
	bool is_vector = field(word, 26, 1), is_load = field(word, 22, 1), is_wide = field(word, 31, 1);
	int32_t size = is_vector ? 4 << field(word, 30, 2) : is_wide ? 8 : 4;
	struct arm64_instruction instruction =
		on_stack(word, is_load, field(word, 23, 2), size * signed_field(word, 15, 7));

	if (!is_vector && is_load)
		instruction.written = 1U << target_of(word) | 1U << field(word, 10, 5);
	if (!is_vector && is_wide) {
		instruction.first = target_of(word);
		instruction.second = (uint8_t)field(word, 10, 5);
	}
	return instruction;
}

static struct arm64_instruction decode_single(uint32_t word)
{
	bool is_vector = field(word, 26, 1), is_load = field(word, 22, is_vector ? 1 : 2);
	struct arm64_instruction instruction = with(ARM64_OTHER, 0);
	unsigned size_log2 = field(word, 30, 2);

	if (field(word, 24, 1))
		instruction = on_stack(word, is_load, 0, (int32_t)(field(word, 10, 12) << size_log2));
	else if (!field(word, 21, 1))
		instruction = on_stack(word, is_load, field(word, 10, 2), signed_field(word, 12, 9));
	if (!is_vector && is_load)
		instruction.written = 1U << target_of(word);
	if (!is_vector && size_log2 == 3)
		instruction.first = target_of(word);
	return instruction;
}

/* In these forms, register 31 is the stack pointer unless the flags are set. Elsewhere it is zero. */
static struct arm64_instruction decode_arithmetic(uint32_t word)
{
	bool adds_constant = (word & 0xbf800000) == 0x91000000, adds_register = (word & 0x3fe00000) == 0x0b200000;
	bool is_logical = (word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3;
	int64_t sign = field(word, 30, 1) ? -1 : 1, constant = sign * (field(word, 10, 12) << 12 * field(word, 22, 1));
	uint8_t target = target_of(word), source = source_of(word);
	struct arm64_instruction instruction = with(ARM64_OTHER, 0);

	if (adds_constant && target == ARM64_SP && (source == ARM64_SP || source == ARM64_FP)) {
		instruction = with(source == ARM64_SP ? ARM64_ADD_TO_SP : ARM64_SP_FROM_FP, constant);
	} else if (adds_constant && target == ARM64_FP && source == ARM64_SP) {
		instruction = with(ARM64_SET_FP, constant);
	} else if ((word & 0xbfe0ffff) == 0x8b2063ff) {
		instruction = with(ARM64_ADD_REGISTER_TO_SP, sign);
		instruction.first = (uint8_t)field(word, 16, 5);
	} else if (target == ARM64_SP && (adds_constant || adds_register || is_logical)) {
		instruction = with(ARM64_SET_SP, 0);
	} else if ((word & 0x7fc00000) == 0x52800000) {
		instruction = with(ARM64_CONSTANT, (int64_t)field(word, 5, 16) << 16 * field(word, 21, 1));
		instruction.first = target;
	}
	instruction.written = 1U << target;
	return instruction;
}

/* The forms that authenticate the address differ only in bits that are left out here. */
static struct arm64_instruction decode_indirect(uint32_t word)
{
	struct arm64_instruction jump = with(ARM64_JUMP_INDIRECT, 0);
	bool is_authenticated_return = field(word, 21, 3) == 2 && field(word, 11, 1);

	jump.first = source_of(word);
	if (field(word, 21, 3) == 1)
		return with(ARM64_CALL_INDIRECT, 0);
	return jump.first == ARM64_LINK || is_authenticated_return ? with(ARM64_RETURN, 0) : jump;
}

static struct arm64_instruction decode_control(uint32_t word)
{
	const int64_t unit = ARM64_INSTRUCTION_SIZE;

	if ((word & 0x7c000000) == 0x14000000)
		return with(field(word, 31, 1) ? ARM64_CALL : ARM64_JUMP, unit * signed_field(word, 0, 26));
	if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
		return with(ARM64_BRANCH, unit * signed_field(word, 5, 19));
	if ((word & 0x7e000000) == 0x36000000)
		return with(ARM64_BRANCH, unit * signed_field(word, 5, 14));
	if ((word & 0xfe000000) == 0xd6000000)
		return decode_indirect(word);
	if ((word & 0xff000000) == 0xd4000000)
		return with((word & 0xffe0001f) == 0xd4000001 ? ARM64_SYSTEM_CALL : ARM64_TRAP, 0);
	return with(word == NOP ? ARM64_PADDING : ARM64_OTHER, 0);
}

struct arm64_instruction arm64_decode(struct cursor code, size_t offset)
{
	struct cursor bytes = cursor_slice(code, offset, ARM64_INSTRUCTION_SIZE);
	uint32_t word = cursor_u32(&bytes);

	if (word >> 16 == 0 || word == V8_FILLER)
		return with(ARM64_TRAP, 0);
	if (word == LOAD_LINK_FROM_RECORD)
		return with(ARM64_LINK_FROM_RECORD, 0);
	if ((word & 0x3a000000) == 0x28000000)
		return decode_pair(word);
	if ((word & 0x3a000000) == 0x38000000)
		return decode_single(word);
	if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
		return decode_arithmetic(word);
	if ((word & 0x1c000000) == 0x14000000)
		return decode_control(word);
	/* addvl, and a transfer of several vectors that moves its base. */
	if ((word & 0xffa0f81f) == 0x0420501f || (word & 0xbe8003e0) == 0x0c8003e0)
		return with(ARM64_SET_SP, 0);
	return with(ARM64_OTHER, 0);
}

uint64_t arm64_loaded_address(struct cursor code, uint64_t address)
{
	uint32_t adrp = cursor_u32(&code), ldr = cursor_u32(&code);
	int64_t pages = (int64_t)signed_field(adrp, 5, 19) * 4 + field(adrp, 29, 2);

	if ((adrp & 0x9f000000) != 0x90000000 || (ldr & 0xffc00000) != 0xf9400000 || source_of(ldr) != target_of(adrp))
		return 0;
	return (((address >> 12) + (uint64_t)pages) << 12) + field(ldr, 10, 12) * sizeof(uint64_t);
}
