#include "daemon/runtime/hotspot-code.h"

#include "daemon/isa/x86-decode.h"
#include "daemon/isa/x86-flow.h"

#define WORD 8
#define AHEAD_SIZE 160
#define STEPS_MAX 32

/* C1 puts the prologue of an entry from the interpreter into the middle of its code. */
#define OSR_PROLOGUE_SIZE 32

#define CALL_SIZE_MAX 7

struct frame_shape hotspot_whole_frame(const struct hotspot_blob *blob, uint32_t pushed)
{
	int32_t return_offset = (int32_t)(MAX(blob->frame_size, WORD) + pushed) - WORD;

	return (struct frame_shape){ (uint32_t)return_offset, blob->frame_size > WORD ? return_offset - WORD : -1 };
}

static struct cursor read_ahead(const struct hotspot_jvm *jvm, uint64_t pc, uint8_t bytes[AHEAD_SIZE])
{
	return cursor_over(bytes, jvm->memory->read(jvm->memory, pc, bytes, AHEAD_SIZE) ? AHEAD_SIZE : 0);
}

/* A prologue is "push %rbp; sub $N, %rsp" or "sub $N, %rsp; mov %rbp, N-8(%rsp)", among checks that leave the stack
 * alone. False if all that is done. */
static bool shape_in_prologue(const struct hotspot_blob *blob, struct cursor code, uint64_t size,
			      struct frame_shape *ret)
{
	struct frame_shape whole = hotspot_whole_frame(blob, 0);

	for (uint64_t offset = 0; offset < size && code.left > 0;) {
		struct x86_instruction next = x86_decode(code, WORD);

		if (next.effect == X86_PUSH_FP) {
			*ret = (struct frame_shape){ 0, -1 };
			return true;
		}
		if (next.effect == X86_GROW && next.operand > 0 && next.operand <= whole.return_offset) {
			uint32_t pushed = whole.return_offset - (uint32_t)next.operand;

			*ret = (struct frame_shape){ pushed, (int32_t)pushed - WORD };
			return true;
		}
		if (next.effect == X86_STORE_FP && next.operand == whole.fp_offset) {
			*ret = (struct frame_shape){ whole.return_offset, -1 };
			return true;
		}
		offset += next.length;
		cursor_take(&code, next.length);
	}
	return false;
}

/* C1 pushes arguments for some stubs, and pops them after the call. */
static bool ends_scan(struct x86_instruction next, int64_t popped)
{
	if (next.effect == X86_CALL || next.effect == X86_CALL_INDIRECT)
		return popped > 0;
	return x86_ends_flow(next) || next.effect == X86_LEAVE || next.effect == X86_SET_SP;
}

/* Follows the code for some steps. True if it leaves the method on the way, and otherwise `ret_pushed` is by how
 * much it shrinks the stack. */
static bool shape_in_epilogue(struct cursor code, struct frame_shape *ret, uint32_t *ret_pushed)
{
	int64_t popped = 0, offset = 0;

	*ret_pushed = 0;
	for (unsigned step = 0; step < STEPS_MAX && offset >= 0 && (uint64_t)offset < code.left; step++) {
		struct x86_instruction next =
			x86_decode(cursor_slice(code, (uint64_t)offset, code.left - (uint64_t)offset), WORD);

		offset += next.length;
		if (next.effect == X86_POP_FP && popped >= 0) {
			*ret = (struct frame_shape){ (uint32_t)popped + WORD, (int32_t)popped };
			return true;
		}
		if (next.effect == X86_RETURN && popped >= 0) {
			*ret = (struct frame_shape){ (uint32_t)popped, -1 };
			return true;
		}
		if (next.effect == X86_GROW || next.effect == X86_PUSH_FP)
			popped -= next.operand;
		else if (next.effect == X86_JUMP)
			offset += next.operand;
		else if (ends_scan(next, popped))
			break;
		if (popped > INT16_MAX || popped < INT16_MIN)
			break;
		*ret_pushed = MAX(*ret_pushed, (uint32_t)MAX(popped, 0));
	}
	return false;
}

struct frame_shape hotspot_nmethod_shape(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t pc,
					 bool *ret_is_in_body)
{
	uint8_t bytes[AHEAD_SIZE];
	struct cursor code = read_ahead(jvm, pc, bytes);
	uint64_t prologue_end = blob->frame_complete;
	struct frame_shape shape;
	uint32_t pushed;

	*ret_is_in_body = false;
	if (pc - blob->osr_entry < OSR_PROLOGUE_SIZE)
		prologue_end = MAX(prologue_end, blob->osr_entry + OSR_PROLOGUE_SIZE);
	if (pc < prologue_end && shape_in_prologue(blob, code, prologue_end - pc, &shape))
		return shape;
	if (shape_in_epilogue(code, &shape, &pushed)) {
		*ret_is_in_body = shape.return_offset >= hotspot_whole_frame(blob, 0).return_offset;
		return shape;
	}
	/* The scan has ended between the two steps of an epilogue. */
	if (pushed + 2 * WORD == blob->frame_size)
		pushed = 0;
	*ret_is_in_body = true;
	return hotspot_whole_frame(blob, pushed);
}

bool hotspot_stub_shape(const struct hotspot_jvm *jvm, uint64_t pc, bool *ret_is_by_fp, struct frame_shape *ret)
{
	uint8_t bytes[AHEAD_SIZE];
	struct derived_rule rule = x86_flow_look_ahead(read_ahead(jvm, pc, bytes), WORD);

	*ret_is_by_fp = rule.kind == DERIVED_BY_FP;
	*ret = (struct frame_shape){
		.return_offset = (rule.cfa_words - 1U) * WORD,
		.fp_offset = rule.fp_words == 0 ? -1 : ((int32_t)rule.cfa_words - (int32_t)rule.fp_words) * WORD,
	};
	return rule.kind == DERIVED_BY_FP || rule.kind == DERIVED_BY_SP;
}

bool hotspot_follows_call(const struct hotspot_jvm *jvm, uint64_t pc)
{
	uint8_t bytes[CALL_SIZE_MAX];

	if (!jvm->memory->read(jvm->memory, pc - sizeof(bytes), bytes, sizeof(bytes)))
		return false;
	for (size_t size = 2; size <= sizeof(bytes); size++) {
		struct x86_instruction before = x86_decode(cursor_over(bytes + sizeof(bytes) - size, size), WORD);

		if (before.length == size && (before.effect == X86_CALL || before.effect == X86_CALL_INDIRECT))
			return true;
	}
	return false;
}
