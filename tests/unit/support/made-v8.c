#include "tests/unit/support/made-v8.h"

#define ONE_BYTE_STRING 8

static uint8_t bytes[MADE_V8_SIZE];

uint8_t *made_v8_at(uint64_t address)
{
	return bytes + (address - MADE_V8_BASE);
}

static void put_word(uint64_t address, uint64_t value)
{
	memcpy(made_v8_at(address), &value, sizeof(value));
}

static void put_smi(uint64_t address, uint32_t value)
{
	put_word(address, (uint64_t)value << 32);
}

static void put_pointer(uint64_t address, uint64_t object)
{
	put_word(address, object + 1);
}

static void put_type(uint64_t object, uint16_t type)
{
	put_pointer(object, object + 0x60);
	put_smi(object + 0x68, type);
}

/* It does for an array of bytes too. */
static void put_string(uint64_t object, const char *text, size_t length)
{
	put_type(object, ONE_BYTE_STRING);
	put_smi(object + 8, (uint32_t)length);
	memcpy(made_v8_at(object + 16), text, length);
}

static void put_function(const struct v8_layout *layout)
{
	put_pointer(AT_CLOSURE + layout->closure_function, AT_FUNCTION);
	put_type(AT_FUNCTION, layout->function_type);
	put_pointer(AT_FUNCTION + V8_FUNCTION_DATA, AT_BYTECODE);
	put_pointer(AT_FUNCTION + layout->function_name, AT_SCOPE);
	put_pointer(AT_FUNCTION + layout->function_script, AT_SCRIPT);
	put_word(AT_FUNCTION + layout->function_number, 1);
	put_type(AT_SCOPE, layout->scope_type);
	put_pointer(AT_SCOPE + layout->scope_variables, AT_NAME);
	put_string(AT_NAME, "total", 5);
	put_type(AT_BYTECODE, layout->bytecode_type);
	put_pointer(AT_BYTECODE + layout->bytecode_positions, AT_POSITIONS);
	/* The second byte of the script, in the first inlining. */
	put_string(AT_POSITIONS, "\x04\x88\x80\x80\x80\x10", 6);
}

static void put_script(const struct v8_layout *layout)
{
	put_type(AT_SCRIPT, layout->script_type);
	put_pointer(AT_SCRIPT + 8, AT_SOURCE);
	put_pointer(AT_SCRIPT + 16, AT_NAME);
	put_smi(AT_SCRIPT + V8_SCRIPT_NUMBER, 7);
	put_pointer(AT_SCRIPT + 88, AT_FUNCTIONS);
	put_string(AT_SOURCE, "\nf()\r\n", 6);
	put_smi(AT_FUNCTIONS + V8_ARRAY_LENGTH, 2);
	put_pointer(AT_FUNCTIONS + V8_ARRAY_ITEMS + 8, AT_FUNCTION | V8_WEAK_BIT);

	put_word(AT_PAGE_HEADER + 16, AT_HEAP);
	put_word(AT_HEAP + 16, AT_ISOLATE);
	put_pointer(AT_ISOLATE + 64, AT_SCRIPT_LIST + MADE_V8_MIRROR);
	put_smi(AT_SCRIPT_LIST + 16, 1);
	put_pointer(AT_SCRIPT_LIST + 24, AT_SCRIPT | V8_WEAK_BIT);
}

static void put_code(const struct v8_layout *layout)
{
	uint64_t code = layout->instructions_type == layout->code_type ? AT_INSTRUCTIONS : AT_CODE;
	uint64_t items = AT_DEOPT_DATA + V8_ARRAY_ITEMS;

	put_type(AT_INSTRUCTIONS, layout->instructions_type);
	put_pointer(AT_INSTRUCTIONS + 8, code);
	put_word(code + layout->code_size, 0x100);
	put_pointer(code + layout->code_deopt_data, AT_DEOPT_DATA);
	put_pointer(code + layout->code_positions, AT_POSITIONS);
	put_smi(AT_DEOPT_DATA + V8_ARRAY_LENGTH, 10);
	put_smi(items + 8, 1);
	put_pointer(items + 8 * (uint64_t)layout->deopt_literals, AT_FUNCTIONS);
	put_pointer(items + 8 * (uint64_t)layout->deopt_function, layout->wraps_function ? AT_WRAPPER : AT_FUNCTION);
	put_pointer(items + 8 * (uint64_t)layout->deopt_inlinings, AT_INLININGS);
	put_pointer(AT_WRAPPER + 8, AT_FUNCTION);
	put_word(AT_INLININGS + V8_ARRAY_ITEMS + 8, 1);
}

static void put_frame(uint64_t fp, uint64_t caller)
{
	put_smi(fp - 40, 70);
	put_pointer(fp - 32, AT_BYTECODE);
	put_pointer(fp - 16, AT_CLOSURE);
	put_pointer(fp - 8, AT_SCOPE);
	put_word(fp, caller);
	put_word(fp + 8, AT_PC);
}

void made_v8_init(const struct v8_layout *layout)
{
	const uint64_t told[] = {
		8,
		layout->function_type,
		layout->scope_type,
		layout->script_type,
		layout->code_type,
		layout->feedback_type,
	};

	memset(bytes, 0, sizeof(bytes));
	memcpy(made_v8_at(AT_SYMBOLS), told, sizeof(told));
	put_function(layout);
	put_script(layout);
	put_code(layout);
	put_frame(FIRST_FP, FIRST_FP + FRAME_SIZE);
	put_frame(FIRST_FP + FRAME_SIZE, 0);
}
