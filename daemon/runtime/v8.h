/* v8: what the files about V8, the JavaScript engine of node, share. v8.c has its row of the table of runtimes.
 *
 * Each call of a function has a native frame, with a frame pointer, whether it is interpreted or compiled. The frame
 * holds a closure, which the collector moves all the time. So the copier follows it at once to the SharedFunctionInfo,
 * which all closures of a function share. That can move too, or be freed, but the function's number within its script
 * and the script's own number are never used again in that thread. With the script's length, they prove a name.
 *
 * Optimized code says what is inlined at each of its instructions. It is proved by the bytes around the instruction. */
#pragma once

#include "daemon/runtime/function-texts.h"
#include "daemon/runtime/runtime.h"

#define V8_BIT (1 << 0)

/* In the order of the row's `symbols`. Each is an int. */
enum {
	V8_TAGGED_SIZE,
	V8_FUNCTION_TYPE,
	V8_SCOPE_TYPE,
	V8_SCRIPT_TYPE,
	V8_CODE_TYPE,
	V8_FEEDBACK_TYPE,
	V8_MAJOR, /* these two are hidden in some builds */
	V8_MINOR,
};

/* Offsets are from an object's start, and a pointer to it is one more than that. */
struct v8_layout {
	uint16_t major, minor, node;
	uint16_t function_type, scope_type, script_type, code_type, feedback_type, bytecode_type;
	uint16_t instructions_type; /* of the object that has the machine code. In 10.2 that is the Code itself. */

	uint16_t closure_function;
	uint16_t function_name, function_script, function_number;
	uint16_t scope_variables, scope_position; /* the second is 0 where the position follows the names */
	uint16_t bytecode_start, bytecode_positions;

	uint16_t instructions_start;
	uint16_t code_size, code_deopt_data, code_positions;
	uint16_t deopt_literals, deopt_function, deopt_inlinings; /* indices */
	bool wraps_function;                                      /* in the deoptimization data */
	bool has_position_flags;
};

/* In all versions. */
#define V8_FUNCTION_DATA 8 /* the bytecode, or a builtin's number */
#define V8_SCRIPT_SOURCE 8
#define V8_SCRIPT_NUMBER 64
#define V8_STRING_LENGTH 12
#define V8_ARRAY_LENGTH 8
#define V8_ARRAY_ITEMS 16

/* A weak pointer has this bit too. */
#define V8_WEAK_BIT 2

/* So many bytes prove an instruction, of which half lie before it. */
#define V8_PROOF_SIZE 16

/* The words of a function_ref. */
enum {
	V8_REF_FUNCTION,
	V8_REF_NUMBERS,                 /* the script's in the high half, and the function's in the low one */
	V8_REF_PC,                      /* or 0 for the function's bytecode */
	V8_REF_PROOF,                   /* two */
	V8_REF_MORE = V8_REF_PROOF + 2, /* the length of the script in the high half, and 1 if the pc is after a call */
};

static inline bool v8_is_pointer(uint64_t word)
{
	return (word & 7) == 1;
}

/* A small integer is kept in the high half of a word. */
static inline bool v8_is_smi(uint64_t word)
{
	return (uint32_t)word == 0;
}

static inline int32_t v8_smi(uint64_t word)
{
	return (int32_t)(word >> 32);
}

static inline uint64_t v8_field(const struct process_memory *memory, uint64_t object, uint64_t offset)
{
	return v8_is_pointer(object) ? memory_read_word(memory, object - 1 + offset) : 0;
}

/* Of an array. 0 beyond its end. */
static inline uint64_t v8_item(const struct process_memory *memory, uint64_t array, uint64_t index)
{
	uint64_t length = (uint32_t)v8_smi(v8_field(memory, array, V8_ARRAY_LENGTH));

	return index < length
		       ? v8_field(memory, array, V8_ARRAY_ITEMS + index * sizeof(uint64_t)) & ~(uint64_t)V8_WEAK_BIT
		       : 0;
}

static inline struct v8_layout v8_layout_of(const struct interpreter_facts *facts)
{
	struct v8_layout layout;

	static_assert(sizeof(layout) <= sizeof(facts->details), "the details hold a layout");
	memcpy(&layout, facts->details, sizeof(layout));
	return layout;
}

/* v8-layouts.c. A zeroed row ends it. */
extern const struct v8_layout v8_layouts[];

int v8_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
	       struct interpreter_facts *ret);

/* v8-frames.c */
struct recipe v8_recipe(const struct v8_layout *layout);
void v8_list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames);

/* v8-code.c */
bool v8_look_up(const struct look_up_context *context, const struct function_ref *ref, struct function_text *ret);
