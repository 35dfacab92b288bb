#include "daemon/isa/x86-blocks.h"

#include "daemon/isa/x86-decode.h"

#define WORD 8
#define FUNCTION_ALIGNMENT 16

/* A jump to an aligned address that is further away than this is taken for a tail call. */
#define LOCAL_JUMP_MAX 128

static bool has_bytes(struct cursor code, const char *bytes)
{
	return code.left >= strlen(bytes) && memcmp(code.at, bytes, strlen(bytes)) == 0;
}

bool x86_has_clear_start(struct code_piece piece, size_t offset)
{
	static const char landing[] = "\xf3\x0f\x1e\xfa", frame[] = "\x55\x48\x89\xe5";
	struct cursor code = piece.bytes, before = cursor_slice(piece.bytes, offset - 2, 2);

	if ((piece.address + offset) % FUNCTION_ALIGNMENT != 0)
		return false;
	cursor_take(&code, offset);
	if (has_bytes(before, "\xcc\xcc") && x86_decode(code, WORD).effect != X86_TRAP)
		return true;
	if (has_bytes(code, landing))
		cursor_take(&code, strlen(landing));
	return has_bytes(code, frame);
}

static bool stays_in_function(struct x86_instruction instruction, uint64_t target)
{
	if (instruction.effect == X86_BRANCH)
		return true;
	return instruction.effect == X86_JUMP &&
	       (target % FUNCTION_ALIGNMENT != 0 || instruction.operand <= LOCAL_JUMP_MAX);
}

int x86_list_blocks(struct code_piece piece, uint64_t address, struct range_vec *out)
{
	uint64_t start = piece.address, reached = start, end = start + piece.bytes.left;
	bool has_ended = false;

	while (piece.bytes.left > 0) {
		struct x86_instruction instruction = x86_decode(piece.bytes, WORD);
		bool is_padding = instruction.effect == X86_PADDING || instruction.effect == X86_TRAP;
		uint64_t target = piece.address + instruction.length + (uint64_t)instruction.operand;

		if (has_ended && !is_padding && piece.address > reached && piece.address % FUNCTION_ALIGNMENT == 0) {
			if (piece.address > address)
				break;
			if (range_vec_push(out, (struct address_range){ start, piece.address }) < 0)
				return -ENOMEM;
			start = piece.address;
		}
		if (target < end && stays_in_function(instruction, target))
			reached = MAX(reached, target);
		has_ended = x86_ends_flow(instruction) || (has_ended && is_padding);
		cursor_take(&piece.bytes, instruction.length);
		piece.address += instruction.length;
	}
	return range_vec_push(out, (struct address_range){ start, piece.address });
}

bool x86_sets_frame_pointer(struct cursor code)
{
	for (bool has_pushed = false; code.left > 0;) {
		struct x86_instruction instruction = x86_decode(code, WORD);

		if (has_pushed && instruction.effect != X86_OTHER && instruction.effect != X86_TAKE_ADDRESS)
			return instruction.effect == X86_SET_FRAME;
		if (instruction.effect == X86_GROW)
			return false;
		has_pushed |= instruction.effect == X86_PUSH_FP;
		cursor_take(&code, instruction.length);
	}
	return false;
}

/* The callee that does the writing is followed by one more, which is a hook for debuggers. */
bool x86_is_entering_handler(struct cursor code)
{
	for (unsigned n_calls = 0; n_calls <= 1;) {
		struct x86_instruction instruction = x86_decode(code, WORD);

		if (x86_ends_flow(instruction))
			return instruction.effect == X86_JUMP_INDIRECT;
		n_calls += x86_is_call(instruction);
		cursor_take(&code, instruction.length);
	}
	return false;
}
