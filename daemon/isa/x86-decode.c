#include "daemon/isa/x86-decode.h"

#define LENGTH_MAX 15

enum {
	SP = 4,
	FP = 5,
	NO_BASE = 16,
	NEXT_INSTRUCTION,
};

/* What follows each opcode:
 *   .  nothing          m  ModRM               b  a byte       B  ModRM and a byte
 *   w  two bytes        z  two or four bytes   Z  ModRM and z  v  as wide as the operand
 *   o  an address       e  three bytes         f  ModRM, and for "test" an immediate
 *   p  it is a prefix   V  it is a VEX or EVEX prefix          x  it is not in use */
// clang-format off
static const char first_map[] =
	"mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"................" "................" "xxVmppppzZbB...." "bbbbbbbbbbbbbbbb"
	"BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.VVBZe.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbzzxb...." "p.pp..ff......mm";
static const char second_map[] =
	"mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
	"zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
// clang-format on

struct fields {
	unsigned map; /* 0 for the first, then as VEX numbers them */
	uint8_t opcode, rex;
	bool is_vector, is_narrow, has_narrow_address;
	bool is_direct;     /* `base` is the operand itself, not an address */
	unsigned reg, base; /* with REX's extensions */
	int64_t displacement, immediate;
};

static int64_t take_signed(struct cursor *code, unsigned size)
{
	switch (size) {
	case 1:
		return (int8_t)cursor_u8(code);
	case 2:
		return (int16_t)cursor_u16(code);
	case 4:
		return (int32_t)cursor_u32(code);
	default:
		return (int64_t)cursor_u64(code);
	}
}

/* Returns the opcode's letter. */
static char take_opcode(struct cursor *code, unsigned word_size, struct fields *fields)
{
	uint8_t byte = cursor_u8(code);

	for (; first_map[byte] == 'p' || (word_size == 8 && byte >> 4 == 4); byte = cursor_u8(code)) {
		fields->rex = byte >> 4 == 4 ? byte : 0;
		fields->is_narrow |= byte == 0x66;
		fields->has_narrow_address |= byte == 0x67;
	}
	if (first_map[byte] == 'V') {
		uint8_t first = cursor_u8(code);

		fields->is_vector = true;
		fields->map = byte == 0xc5 ? 1 : first & 7;
		/* The rest of a three-byte VEX prefix, or of an EVEX one. */
		if (byte != 0xc5)
			cursor_take(code, byte == 0xc4 ? 1 : 2);
		byte = cursor_u8(code);
	} else if (byte == 0x0f) {
		byte = cursor_u8(code);
		fields->map = 1;
		if (byte == 0x38 || byte == 0x3a) {
			fields->map = byte == 0x38 ? 2 : 3;
			byte = cursor_u8(code);
		}
	}
	fields->opcode = byte;
	if (fields->map > 1)
		return fields->map == 3 ? 'B' : 'm';
	return (fields->map == 0 ? first_map : second_map)[byte];
}

static void take_modrm(struct cursor *code, unsigned word_size, struct fields *fields)
{
	uint8_t modrm = cursor_u8(code), mode = modrm >> 6, base = modrm & 7;
	bool has_sib = mode != 3 && base == SP, has_index = false;

	if (has_sib) {
		uint8_t sib = cursor_u8(code);

		base = sib & 7;
		has_index = (sib >> 3 & 7) != SP || fields->rex & 2;
	}
	fields->is_direct = mode == 3;
	fields->reg = (modrm >> 3 & 7) | (fields->rex & 4) << 1;
	fields->base = has_index ? NO_BASE : base | (fields->rex & 1) << 3;
	if (mode == 0 && base == FP)
		fields->base = !has_sib && word_size == 8 ? NEXT_INSTRUCTION : NO_BASE;
	if (mode == 1 || mode == 2 || (mode == 0 && base == FP))
		fields->displacement = take_signed(code, mode == 1 ? 1 : 4);
}

static unsigned immediate_size(char letter, unsigned word_size, const struct fields *fields)
{
	unsigned usual = fields->is_narrow && !(fields->rex & 8) ? 2 : 4;

	switch (letter) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
	case 'e':
		return 2;
	case 'z':
	case 'Z':
		return usual;
	case 'v':
		return fields->rex & 8 ? 8 : usual;
	case 'o':
		return fields->has_narrow_address ? word_size / 2 : word_size;
	case 'f':
		/* Of this group, only test has one. */
		if ((fields->reg & 7) > 1)
			return 0;
		return fields->opcode == 0xf6 ? 1 : usual;
	default:
		return 0;
	}
}

static struct x86_instruction does(enum x86_effect effect, int64_t operand)
{
	return (struct x86_instruction){ .effect = effect, .operand = operand };
}

static struct x86_instruction classify_second_map(const struct fields *fields)
{
	switch (fields->opcode) {
	case 0x05:
		return does(X86_SYSTEM_CALL, 0);
	case 0x0b:
		return does(X86_TRAP, 0);
	case 0x1e:
		return does(fields->is_direct && fields->reg == 7 ? X86_LANDING : X86_OTHER, 0);
	case 0x1f:
		return does(X86_PADDING, 0);
	case 0x80 ... 0x8f:
		return does(X86_BRANCH, fields->immediate);
	default:
		return does(X86_OTHER, 0);
	}
}

/* mov, lea, xchg, and the arithmetic between a register and another operand. */
static struct x86_instruction classify_two_operands(const struct fields *fields)
{
	bool writes_reg = fields->opcode & 2 || fields->opcode == 0x8d;
	unsigned other = fields->is_direct ? fields->base : NO_BASE;
	unsigned target = writes_reg ? fields->reg : other, source = writes_reg ? other : fields->reg;

	if (fields->opcode == 0x8d && fields->base == NEXT_INSTRUCTION)
		return does(X86_TAKE_ADDRESS, fields->displacement);
	if (fields->opcode == 0x8d && target == SP && fields->base == SP)
		return does(X86_GROW, -fields->displacement);
	if (target == SP)
		return does(X86_SET_SP, 0);
	if ((fields->opcode | 2) == 0x8b && target == FP && source == SP)
		return does(X86_SET_FRAME, 0);
	if (fields->opcode == 0x8b && target == FP)
		return does(X86_LOAD_FP, 0);
	if (fields->opcode == 0x89 && source == FP && !fields->is_direct && fields->base == SP)
		return does(X86_STORE_FP, fields->displacement);
	return does((fields->opcode | 2) == 0x33 && target == FP && source == FP ? X86_CLEAR_FP : X86_OTHER, 0);
}

static struct x86_instruction classify(const struct fields *fields, int64_t word)
{
	unsigned named = (fields->opcode & 7) | (fields->rex & 1) << 3, group = fields->reg & 7;

	switch (fields->opcode) {
	case 0x50 ... 0x57:
		return does(named == FP ? X86_PUSH_FP : X86_GROW, word);
	case 0x58 ... 0x5f:
		if (named == FP)
			return does(X86_POP_FP, -word);
		return does(named == SP ? X86_SET_SP : X86_GROW, -word);
	case 0x68:
	case 0x6a:
	case 0x9c:
		return does(X86_GROW, word);
	case 0x8f:
	case 0x9d:
		return does(X86_GROW, -word);
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return does(X86_BRANCH, fields->immediate);
	case 0x81:
	case 0x83:
		if (!fields->is_direct || fields->base != SP || group == 7)
			return does(X86_OTHER, 0);
		if (group == 0)
			return does(X86_GROW, -fields->immediate);
		return does(group == 5 ? X86_GROW : X86_SET_SP, fields->immediate);
	case 0x90:
		return does(named == 0 ? X86_PADDING : X86_OTHER, 0);
	case 0xc2:
	case 0xc3:
		return does(X86_RETURN, 0);
	case 0xc8:
		return does(X86_SET_SP, 0);
	case 0xc9:
		return does(X86_LEAVE, 0);
	case 0xcc:
	case 0xf4:
		return does(X86_TRAP, 0);
	case 0xcd:
		return does(X86_SYSTEM_CALL, 0);
	case 0xe8:
		/* 32-bit code finds its own address by calling the next instruction. */
		return fields->immediate == 0 ? does(X86_GROW, word) : does(X86_CALL, fields->immediate);
	case 0xe9:
	case 0xeb:
		return does(X86_JUMP, fields->immediate);
	case 0xff:
		if (group == 2)
			return does(X86_CALL_INDIRECT, word);
		if (group == 4)
			return does(X86_JUMP_INDIRECT, word);
		return does(group == 6 ? X86_GROW : X86_OTHER, word);
	default:
		if ((fields->opcode < 0x38 && (fields->opcode & 5) == 1) || fields->opcode == 0x87 ||
		    fields->opcode == 0x89 || fields->opcode == 0x8b || fields->opcode == 0x8d)
			return classify_two_operands(fields);
		return does(X86_OTHER, 0);
	}
}

struct x86_instruction x86_decode(struct cursor code, unsigned word_size)
{
	size_t available = code.left = MIN(code.left, LENGTH_MAX);
	struct x86_instruction instruction = {};
	struct fields fields = {};
	char letter = take_opcode(&code, word_size, &fields);
	unsigned size;

	if (strchr("mBZf", letter))
		take_modrm(&code, word_size, &fields);
	size = immediate_size(letter, word_size, &fields);
	fields.immediate = size > 0 ? take_signed(&code, size) : 0;
	cursor_take(&code, letter == 'e');
	if (code.failed || letter == 'x')
		return (struct x86_instruction){ .effect = X86_TRAP, .length = 1 };
	if (!fields.is_vector && fields.map <= 1)
		instruction = fields.map == 0 ? classify(&fields, word_size) : classify_second_map(&fields);
	instruction.length = (unsigned)(available - code.left);
	return instruction;
}
