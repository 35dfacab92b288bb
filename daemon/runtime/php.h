/* php: what the files about PHP share. php.c has its row of the table of runtimes.
 *
 * A global variable leads to a list of frames, and each frame to a function and to the instruction that it is at. An
 * instruction has its own line. One call of the evaluator, execute_ex(), runs a series of frames, and the outermost of
 * those has a flag for that. A built-in function has a frame too, but no file. */
#pragma once

#include "daemon/runtime/runtime.h"

#define PHP_BIT (1 << 4)

/* Stands for the file of a built-in function. */
#define PHP_BUILTIN_FILE "<internal>"

/* In the order of the row's `symbols`. */
enum {
	PHP_GLOBALS,
	PHP_EVALUATOR,
	PHP_MODULES,
	PHP_RESUME, /* the first of the evaluator's callers */
	PHP_EXECUTE,
	PHP_CALL,
	PHP_N_SYMBOLS,
};

/* Each is a field's offset in the struct that its name begins with, unless it says otherwise. */
struct php_layout {
	uint32_t api; /* the number that each minor version gives its modules */
	uint32_t major, minor;
	uint32_t globals_frame;
	uint32_t frame_instruction, frame_function, frame_object, frame_flags, frame_previous;
	uint32_t function_flags, function_name, function_class;
	uint32_t function_instructions, function_n_instructions, function_file, function_first_line;
	uint32_t instruction_line, instruction_size;
	uint32_t class_name;
	uint32_t generator_frame, generator_delegate;
	uint32_t string_length, string_data;
	uint32_t builtin_type;               /* in a function's first byte */
	uint32_t entry_flag, generator_flag; /* of a frame */
	uint32_t trampoline_flag;            /* of a function */
};

/* A zeroed row ends it. */
extern const struct php_layout php_layouts[];

static inline struct php_layout php_layout_of(const struct interpreter_facts *facts)
{
	struct php_layout layout;

	static_assert(sizeof(layout) <= sizeof(facts->details), "the details hold a layout");
	memcpy(&layout, facts->details, sizeof(layout));
	return layout;
}

/* In a copy's header: the line of the instruction that r15 points to, if it does. */
#define PHP_WORD_LINE WORD_FIRST_FREE

/* The words that are kept of each frame. A field that is smaller than a word comes with its neighbours. */
enum {
	PHP_KEPT_DIGEST, /* of the next three strings */
	PHP_KEPT_NAME,
	PHP_KEPT_CLASS_NAME,
	PHP_KEPT_FILE,
	PHP_KEPT_TYPE, /* 0 if the frame has no function */
	PHP_KEPT_FIRST_LINE,
	PHP_KEPT_FLAGS,
	PHP_KEPT_INSTRUCTION,
	PHP_KEPT_LINE,
	PHP_KEPT_INSTRUCTIONS,
	PHP_KEPT_N_INSTRUCTIONS,
	PHP_KEPT_FURTHER_DELEGATE, /* not 0 if generators lie between this frame and the one before */
	PHP_N_KEPT,
};

/* The words of a function_ref. */
enum {
	PHP_REF_DIGEST,
	PHP_REF_STRINGS, /* which of the three it has */
	PHP_REF_FIRST_LINE,
	PHP_REF_NAME, /* the first hint */
	PHP_REF_CLASS_NAME,
	PHP_REF_FILE,
};

int php_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
		struct interpreter_facts *ret);
void php_list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames);
bool php_look_up(const struct look_up_context *context, const struct function_ref *function, struct function_text *ret);
