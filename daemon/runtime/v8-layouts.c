/* The versions of V8 that profd knows, and how one is told from the others.
 * node installs none of the headers that have these numbers. Most of them are in its v8dbg_ symbols, whose names and
 * truth vary from one version to the next, and the rest are from V8's .tq files. The tests run on each version. */

#include "daemon/runtime/v8.h"

/* The copier finds the frame pointer only there. */
#ifdef __x86_64__
#define KNOWS_FRAMES true
#else
#define KNOWS_FRAMES false
#endif

const struct v8_layout v8_layouts[] = {
	{
		.major = 10,
		.minor = 2,
		.node = 18,
		.function_type = 257,
		.scope_type = 256,
		.script_type = 170,
		.code_type = 240,
		.feedback_type = 245,
		.bytecode_type = 195,
		.instructions_type = 240,
		.closure_function = 24,
		.function_name = 16,
		.function_script = 32,
		.function_number = 52,
		.scope_variables = 32,
		.bytecode_start = 54,
		.bytecode_positions = 32,
		.instructions_start = 128,
		.code_size = 40,
		.code_deopt_data = 16,
		.code_positions = 24,
		.deopt_literals = 2,
		.deopt_function = 6,
		.deopt_inlinings = 7,
	},
	{
		.major = 11,
		.minor = 3,
		.node = 20,
		.function_type = 262,
		.scope_type = 261,
		.script_type = 167,
		.code_type = 245,
		.feedback_type = 249,
		.bytecode_type = 191,
		.instructions_type = 252,
		.closure_function = 24,
		.function_name = 16,
		.function_script = 32,
		.function_number = 52,
		.scope_variables = 32,
		.bytecode_start = 54,
		.bytecode_positions = 32,
		.instructions_start = 16,
		.code_size = 56,
		.code_deopt_data = 16,
		.code_positions = 24,
		.deopt_literals = 2,
		.deopt_function = 6,
		.deopt_inlinings = 7,
	},
	{
		.major = 12,
		.minor = 4,
		.node = 22,
		.function_type = 274,
		.scope_type = 272,
		.script_type = 167,
		.code_type = 206,
		.feedback_type = 258,
		.bytecode_type = 205,
		.instructions_type = 210,
		.closure_function = 32,
		.function_name = 16,
		.function_script = 32,
		.function_number = 52,
		.scope_variables = 32,
		.bytecode_start = 64,
		.bytecode_positions = 24,
		.instructions_start = 32,
		.code_size = 52,
		.code_deopt_data = 8,
		.code_positions = 16,
		.deopt_literals = 2,
		.deopt_function = 6,
		.deopt_inlinings = 7,
	},
	{
		.major = 13,
		.minor = 6,
		.node = 24,
		.function_type = 282,
		.scope_type = 280,
		.script_type = 167,
		.code_type = 187,
		.feedback_type = 266,
		.bytecode_type = 186,
		.instructions_type = 192,
		.closure_function = 32,
		.function_name = 24,
		.function_script = 40,
		.function_number = 60,
		.scope_variables = 48,
		.scope_position = 32,
		.bytecode_start = 64,
		.bytecode_positions = 24,
		.instructions_start = 32,
		.code_size = 56,
		.code_deopt_data = 8,
		.code_positions = 16,
		.deopt_literals = 3,
		.deopt_function = 7,
		.deopt_inlinings = 8,
		.wraps_function = true,
	},
	{
		.major = 14,
		.minor = 6,
		.node = 26,
		.function_type = 288,
		.scope_type = 286,
		.script_type = 166,
		.code_type = 186,
		.feedback_type = 271,
		.bytecode_type = 185,
		.instructions_type = 192,
		.closure_function = 32,
		.function_name = 24,
		.function_script = 40,
		.function_number = 60,
		.scope_variables = 48,
		.scope_position = 32,
		.bytecode_start = 64,
		.bytecode_positions = 24,
		.instructions_start = 32,
		.code_size = 56,
		.code_deopt_data = 8,
		.code_positions = 16,
		.deopt_literals = 3,
		.deopt_function = 7,
		.deopt_inlinings = 8,
		.wraps_function = true,
		.has_position_flags = true,
	},
	{},
};

static uint64_t read_int(const struct process_memory *memory, struct runtime_symbol symbol)
{
	return symbol.address == 0 ? 0 : memory_read_number(memory, symbol.address, sizeof(int32_t));
}

/* The numbers of types change with each version. */
static bool is_layout(const struct v8_layout *layout, const uint64_t *told)
{
	if (told[V8_MAJOR] != 0 && (told[V8_MAJOR] != layout->major || told[V8_MINOR] != layout->minor))
		return false;
	return told[V8_TAGGED_SIZE] == sizeof(uint64_t) && told[V8_FUNCTION_TYPE] == layout->function_type &&
	       told[V8_SCOPE_TYPE] == layout->scope_type && told[V8_SCRIPT_TYPE] == layout->script_type &&
	       told[V8_CODE_TYPE] == layout->code_type && told[V8_FEEDBACK_TYPE] == layout->feedback_type;
}

int v8_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols, struct interpreter_facts *ret)
{
	uint64_t told[V8_MINOR + 1];

	for (size_t i = 0; i < ARRAY_SIZE(told); i++)
		told[i] = read_int(memory, symbols[i]);
	if (told[V8_TAGGED_SIZE] == 0)
		return -EIO;
	if (told[V8_MAJOR] != 0)
		snprintf(ret->version, sizeof(ret->version), "V8 %u.%u", (uint16_t)told[V8_MAJOR],
			 (uint16_t)told[V8_MINOR]);
	else
		STRING_SET(ret->version, "V8");
	for (const struct v8_layout *layout = v8_layouts; KNOWS_FRAMES && layout->major != 0; layout++) {
		if (!is_layout(layout, told))
			continue;
		ret->recipe = v8_recipe(layout);
		memcpy(ret->details, layout, sizeof(*layout));
		return 0;
	}
	return -EPROTONOSUPPORT;
}
