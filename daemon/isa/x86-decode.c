#include "daemon/isa/x86-decode.h"

/* Without prefixes, which change nothing for x86_ends_with_call(). */
#define CALL_LENGTH_MAX 7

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
static char take_opcode(struct cursor *code, unsigned word_size, struct x86_fields *fields)
{
	uint8_t byte = cursor_u8(code);

	for (; first_map[byte] == 'p' || (word_size == 8 && byte >> 4 == 4); byte = cursor_u8(code)) {
		fields->rex = byte >> 4 == 4 ? byte : 0;
		fields->is_narrow |= byte == 0x66;
		fields->has_repeat |= byte == 0xf3;
		fields->has_narrow_address |= byte == 0x67;
	}
	if (first_map[byte] == 'V') {
		uint8_t first = cursor_u8(code), last = byte == 0xc5 ? first : cursor_u8(code);

		fields->is_vector = true;
		fields->map = byte == 0xc5 ? 1 : first & 7;
		/* It has REX's bits and a further register, inverted. EVEX has one byte more than the longer VEX. */
		fields->rex = (uint8_t)(~first >> 5 & (byte == 0xc5 ? 4 : 7));
		fields->third = ~last >> 3 & 15;
		fields->has_repeat = (last & 3) == 2;
		cursor_take(code, byte == 0x62);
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

static void take_modrm(struct cursor *code, unsigned word_size, struct x86_fields *fields)
{
	uint8_t modrm = cursor_u8(code), mode = modrm >> 6, base = modrm & 7;
	bool has_sib = mode != 3 && base == X86_RSP, has_index = false;

	if (has_sib) {
		uint8_t sib = cursor_u8(code);

		base = sib & 7;
		has_index = (sib >> 3 & 7) != X86_RSP || fields->rex & 2;
	}
	fields->is_direct = mode == 3;
	fields->reg = (modrm >> 3 & 7) | (fields->rex & 4) << 1;
	fields->base = has_index ? X86_NO_BASE : base | (fields->rex & 1) << 3;
	if (mode == 0 && base == X86_RBP)
		fields->base = !has_sib && word_size == 8 ? X86_NEXT_INSTRUCTION : X86_NO_BASE;
	if (mode == 1 || mode == 2 || (mode == 0 && base == X86_RBP))
		fields->displacement = take_signed(code, mode == 1 ? 1 : 4);
}

static unsigned immediate_size(char letter, unsigned word_size, const struct x86_fields *fields)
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

static struct x86_instruction classify_second_map(const struct x86_fields *fields)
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
static struct x86_instruction classify_two_operands(const struct x86_fields *fields)
{
	bool writes_reg = fields->opcode & 2 || fields->opcode == 0x8d;
	unsigned other = fields->is_direct ? fields->base : X86_NO_BASE;
	unsigned target = writes_reg ? fields->reg : other, source = writes_reg ? other : fields->reg;

	if (fields->opcode == 0x8d && fields->base == X86_NEXT_INSTRUCTION)
		return does(X86_TAKE_ADDRESS, fields->displacement);
	if (fields->opcode == 0x8d && target == X86_RSP && fields->base == X86_RSP)
		return does(X86_GROW, -fields->displacement);
	if (target == X86_RSP)
		return does(X86_SET_SP, 0);
	if ((fields->opcode | 2) == 0x8b && target == X86_RBP && source == X86_RSP)
		return does(X86_SET_FRAME, 0);
	if (fields->opcode == 0x8b && target == X86_RBP)
		return does(X86_LOAD_FP, 0);
	if (fields->opcode == 0x89 && source == X86_RBP && !fields->is_direct && fields->base == X86_RSP)
		return does(X86_STORE_FP, fields->displacement);
	return does((fields->opcode | 2) == 0x33 && target == X86_RBP && source == X86_RBP ? X86_CLEAR_FP : X86_OTHER,
		    0);
}

static struct x86_instruction classify(const struct x86_fields *fields, int64_t word)
{
	unsigned named = (fields->opcode & 7) | (fields->rex & 1) << 3, group = fields->reg & 7;

	switch (fields->opcode) {
	case 0x50 ... 0x57:
		return does(named == X86_RBP ? X86_PUSH_FP : X86_GROW, word);
	case 0x58 ... 0x5f:
		if (named == X86_RBP)
			return does(X86_POP_FP, -word);
		return does(named == X86_RSP ? X86_SET_SP : X86_GROW, -word);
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
		if (!fields->is_direct || fields->base != X86_RSP || group == 7)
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

struct x86_instruction x86_decode_fields(struct cursor code, unsigned word_size, struct x86_fields *ret)
{
	size_t available = code.left = MIN(code.left, X86_LENGTH_MAX);
	struct x86_instruction instruction = {};
	struct x86_fields fields = {};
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
	*ret = fields;
	return instruction;
}

bool x86_ends_with_call(struct cursor code, unsigned word_size)
{
	for (size_t length = 2; length <= MIN(code.left, CALL_LENGTH_MAX); length++) {
		struct x86_instruction instruction =
			x86_decode(cursor_slice(code, code.left - length, length), word_size);

		if (instruction.length == length && x86_is_call(instruction))
			return true;
	}
	return false;
}

static uint16_t written_in_first_map(const struct x86_fields *fields, uint16_t reg, uint16_t operand)
{
	const uint16_t rax = 1 << X86_RAX, rcx = 1 << X86_RCX, rdx = 1 << X86_RDX;
	unsigned opcode = fields->opcode, group = fields->reg & 7;
	uint16_t named = (uint16_t)(1 << ((opcode & 7) | (fields->rex & 1) << 3));

	/* Without REX, the numbers of the pointer and index registers are those of ah to bh. */
	if (fields->rex == 0 && (opcode % 2 == 0 || (opcode & 0xf8) == 0xb0)) {
		reg = (reg | reg >> 4) & 15;
		operand = (operand | operand >> 4) & 15;
		if (opcode >= 0xb0 && opcode < 0xb8)
			named = (named | named >> 4) & 15;
	}
	switch (opcode) {
	case 0x00 ... 0x37:
		if (opcode & 4)
			return rax;
		return opcode & 2 ? reg : operand;
	case 0x63:
	case 0x69:
	case 0x6b:
	case 0x8a:
	case 0x8b:
	case 0x8d:
		return reg;
	case 0x80 ... 0x83:
		return group == 7 ? 0 : operand;
	case 0x86:
	case 0x87:
		return reg | operand;
	case 0x88:
	case 0x89:
	case 0x8c:
	case 0xc0:
	case 0xc1:
	case 0xc6:
	case 0xc7:
	case 0xd0 ... 0xd3:
		return operand;
	case 0x90 ... 0x97:
		return named == rax ? 0 : named | rax;
	case 0x98:
	case 0x99:
	case 0x9f ... 0xa1:
	case 0xdf:
		return rax | rdx;
	case 0xa4 ... 0xa7:
	case 0xaa ... 0xaf:
		return rax | rcx | 1 << X86_RSI | 1 << X86_RDI;
	case 0xb0 ... 0xbf:
		return named;
	case 0xe0 ... 0xe2:
		return rcx;
	case 0xf6:
	case 0xf7:
		if (group >= 4)
			return rax | rdx;
		return group >= 2 ? operand : 0;
	case 0xfe:
	case 0xff:
		return group <= 1 ? operand : 0;
	default:
		return 0;
	}
}

static uint16_t written_in_second_map(const struct x86_fields *fields, uint16_t reg, uint16_t operand)
{
	const uint16_t rax_and_rdx = 1 << X86_RAX | 1 << X86_RDX;

	switch (fields->opcode) {
	case 0x2c:
	case 0x2d:
	case 0x50:
	case 0xc5:
	case 0xd7:
		return reg;
	case 0x7e:
		return fields->has_repeat ? 0 : operand;
	default:
		break;
	}
	/* There, the rest are about vectors and masks, but for one kmov. */
	if (fields->is_vector)
		return fields->opcode == 0x93 ? reg : 0;
	switch (fields->opcode) {
	case 0x01:
	case 0x05:
	case 0x31:
		return rax_and_rdx | 1 << X86_RCX;
	case 0x40 ... 0x4f:
	case 0xaf:
	case 0xb6 ... 0xb8:
	case 0xbc ... 0xbf:
		return reg;
	case 0x90 ... 0x9f:
		return fields->rex ? operand : (operand | operand >> 4) & 15;
	case 0xa2:
		return rax_and_rdx | 1 << X86_RCX | 1 << X86_RBX;
	case 0xba:
		return (fields->reg & 7) == 4 ? 0 : operand;
	case 0xa4:
	case 0xa5:
	case 0xab ... 0xad:
	case 0xb3:
	case 0xbb:
		return operand;
	case 0xb0:
	case 0xb1:
	case 0xc7:
		return operand | rax_and_rdx;
	case 0xc0:
	case 0xc1:
		return reg | operand;
	case 0xc8 ... 0xcf:
		return (uint16_t)(1 << ((fields->opcode & 7) | (fields->rex & 1) << 3));
	default:
		return 0;
	}
}

uint16_t x86_written_registers(const struct x86_fields *fields)
{
	uint16_t reg = (uint16_t)(1 << fields->reg), third = fields->is_vector ? (uint16_t)(1 << fields->third) : 0;
	uint16_t operand = fields->is_direct ? (uint16_t)(1 << fields->base) : 0;

	switch (fields->map) {
	case 0:
		return written_in_first_map(fields, reg, operand);
	case 1:
		return written_in_second_map(fields, reg, operand);
	case 2:
		/* blsr and its like, mulx, and then crc32, movbe, adcx and the rest of BMI. */
		if (fields->opcode == 0xf3)
			return third;
		if (fields->opcode == 0xf6)
			return reg | third;
		return fields->opcode >= 0xf0 ? reg : 0;
	case 3:
		/* pextr, and rorx. */
		if (fields->opcode >= 0x14 && fields->opcode <= 0x17)
			return operand;
		return fields->opcode == 0xf0 ? reg : 0;
	default:
		return 0;
	}
}
