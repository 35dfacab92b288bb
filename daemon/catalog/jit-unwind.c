#include "daemon/catalog/jit-unwind.h"

#include <dwarf.h>

#define WORD 8
#define OPERAND_MASK 0x3f
#define REMEMBERED_MAX 4

struct frame_shape {
	uint64_t cfa_register, cfa_offset;
	uint64_t fp_words, pc_words; /* below the CFA; 0 if it is not saved */
};

struct program {
	struct jit_rows *rows;
	uint64_t code_factor, offset;
	struct frame_shape shape, initial, remembered[REMEMBERED_MAX];
	unsigned n_remembered;
};

static uint64_t take_uleb(struct cursor *bytes)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(bytes);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			break;
	}
	return value;
}

static struct derived_rule rule_of(const struct frame_shape *shape)
{
	uint64_t cfa_words = shape->cfa_offset / WORD;

	if (shape->pc_words != 1 || shape->cfa_offset % WORD != 0)
		return (struct derived_rule){};
	if (shape->cfa_register == X86_64_FP && cfa_words == 2 && shape->fp_words == 2)
		return (struct derived_rule){ .kind = DERIVED_BY_FP };
	if (shape->cfa_register != X86_64_SP || cfa_words == 0 || cfa_words > DERIVED_CFA_WORDS_MAX ||
	    shape->fp_words > DERIVED_FP_WORDS_MAX)
		return (struct derived_rule){};
	/* Compilers do not tell that an epilogue has popped the frame pointer. */
	return (struct derived_rule){ .kind = DERIVED_BY_SP,
				      .cfa_words = (uint32_t)cfa_words,
				      .fp_words = shape->fp_words > cfa_words ? 0 : (uint32_t)shape->fp_words };
}

/* False once there is no room for another, and then this one says nothing. */
static bool put_row(struct program *program, struct derived_rule rule)
{
	struct jit_rows *rows = program->rows;
	bool is_last = rows->n + 1 == JIT_ROWS_MAX;

	if (rows->n > 0 && derived_rules_equal(VEC_LAST(rows).rule, rule))
		return true;
	if (rows->n < JIT_ROWS_MAX)
		rows->items[rows->n++] =
			(struct derived_row){ is_last ? (struct derived_rule){} : rule, (uint32_t)program->offset };
	return rows->n < JIT_ROWS_MAX;
}

static bool advance(struct program *program, uint64_t distance)
{
	uint64_t offset = program->offset + distance * program->code_factor;

	if (distance == 0)
		return true;
	if (offset > UINT32_MAX || !put_row(program, rule_of(&program->shape)))
		return false;
	program->offset = offset;
	return true;
}

static bool note_saved(struct frame_shape *shape, uint64_t number, uint64_t words)
{
	if (number == X86_64_FP)
		shape->fp_words = words;
	else if (number == X86_64_PC)
		shape->pc_words = words;
	return number != X86_64_SP;
}

/* False for an instruction that is not understood. */
static bool run_one(struct program *program, struct cursor *bytes)
{
	struct frame_shape *shape = &program->shape;
	uint8_t code = cursor_u8(bytes), operand = code & OPERAND_MASK;
	uint64_t number;

	switch (code & ~OPERAND_MASK ?: code) {
	case DW_CFA_nop:
		return true;
	case DW_CFA_advance_loc:
		return advance(program, operand);
	case DW_CFA_advance_loc1:
		return advance(program, cursor_u8(bytes));
	case DW_CFA_advance_loc2:
		return advance(program, cursor_u16(bytes));
	case DW_CFA_advance_loc4:
		return advance(program, cursor_u32(bytes));
	case DW_CFA_offset:
		return note_saved(shape, operand, take_uleb(bytes));
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		number = take_uleb(bytes);
		return note_saved(shape, number, take_uleb(bytes));
	case DW_CFA_same_value:
		return note_saved(shape, take_uleb(bytes), 0);
	case DW_CFA_restore:
		return note_saved(shape, operand,
				  operand == X86_64_PC ? program->initial.pc_words : program->initial.fp_words);
	case DW_CFA_def_cfa:
		shape->cfa_register = take_uleb(bytes);
		shape->cfa_offset = take_uleb(bytes);
		return true;
	case DW_CFA_def_cfa_register:
		shape->cfa_register = take_uleb(bytes);
		return true;
	case DW_CFA_def_cfa_offset:
		shape->cfa_offset = take_uleb(bytes);
		return true;
	case DW_CFA_remember_state:
		if (program->n_remembered == REMEMBERED_MAX)
			return false;
		program->remembered[program->n_remembered++] = *shape;
		return true;
	case DW_CFA_restore_state:
		if (program->n_remembered == 0)
			return false;
		*shape = program->remembered[--program->n_remembered];
		return true;
	default:
		return false;
	}
}

static bool run(struct program *program, struct cursor bytes)
{
	while (bytes.left > 0)
		if (!run_one(program, &bytes))
			return false;
	return !bytes.failed;
}

/* Leaves the instructions. It knows the form that gcc and CPython write: "zR", with addresses of 4 bytes. */
static bool take_common_header(struct program *program, struct cursor *entry)
{
	const uint8_t minus_word = -WORD & 0x7f;
	uint8_t encoding;

	if (cursor_u32(entry) != 0 || cursor_u8(entry) > 3 || !streq(cursor_string(entry), "zR"))
		return false;
	program->code_factor = cursor_u8(entry);
	if (program->code_factor > 0x7f || cursor_u8(entry) != minus_word || cursor_u8(entry) != X86_64_PC ||
	    cursor_u8(entry) != 1)
		return false;
	encoding = cursor_u8(entry) & 0x0f;
	return encoding == DW_EH_PE_sdata4 || encoding == DW_EH_PE_udata4;
}

void jit_rows_parse(struct cursor eh_frame, struct jit_rows *ret)
{
	struct program program = { .rows = ret };
	struct cursor common = cursor_take(&eh_frame, cursor_u32(&eh_frame));
	struct cursor function = cursor_take(&eh_frame, cursor_u32(&eh_frame));
	bool is_understood;

	ret->n = 0;
	/* With several functions, which one starts the code would depend on where perf lays the table out. */
	if (eh_frame.failed || cursor_u32(&eh_frame) != 0 || !take_common_header(&program, &common) ||
	    !run(&program, common))
		return;
	program.initial = program.shape;
	/* The way to the common entry, the function's start and its size. */
	cursor_take(&function, 3 * sizeof(uint32_t));
	cursor_take(&function, take_uleb(&function));
	is_understood = run(&program, function);
	put_row(&program, is_understood ? rule_of(&program.shape) : (struct derived_rule){});
}
