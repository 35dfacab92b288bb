/* cpython: what the files about CPython share. cpython.c has its row of the table of runtimes.
 *
 * A thread's state leads to a list of frames, and each frame to a code object, which has a name, a file and a table of
 * lines. The C function that runs bytecode is called the evaluator. Up to 3.10, each frame has a call of it. Later, one
 * call runs a whole series of frames. The series ends with an entry frame: in 3.11 that is the outermost of the series,
 * and from 3.12 a frame of no function, which lies on the native stack. */
#pragma once

#include "daemon/runtime/runtime.h"

#define CPYTHON_BIT (1 << 3)

/* From 3.14, a frame's reference to its code has flags in these bits. */
#define CPYTHON_TAG_MASK 7

/* In the order of the row's `symbols`. */
enum {
	CPYTHON_RUNTIME,
	CPYTHON_EVALUATOR,
	CPYTHON_VERSION, /* from 3.11 */
	CPYTHON_SINCE_3_10,
	CPYTHON_SINCE_3_9,
};

/* Each is a field's offset in the struct that its name begins with. */
struct cpython_offsets {
	uint32_t runtime_interpreters, interpreter_next, interpreter_threads;
	uint32_t thread_next, thread_id, thread_frame; /* in 3.11 and 3.12 the last leads to a _PyCFrame first */
	uint32_t frame_previous, frame_code;
	uint32_t frame_instruction; /* an index up to 3.10, and then a pointer */
	uint32_t frame_entry;       /* a byte, which has `entry_value` in an entry frame */
	uint32_t code_name, code_file, code_lines, code_first_line, code_bytecode;
	uint32_t frame_copy_index, code_copies; /* each thread runs its own copy of the bytecode; else 0 */
	uint32_t object_type, type_name;
	uint32_t bytes_size, bytes_data;
	uint32_t str_length, str_state, str_ascii_data;
};

struct cpython_layout {
	uint32_t minor;
	bool is_free_threaded;

	/* From 3.13, _PyRuntime begins with a table of offsets. Then these two are positions in that table, and so is
	 * each of `offsets` until it has been looked up there. */
	uint32_t published_version, published_free_threaded;
	struct cpython_offsets offsets;

	uint32_t entry_value;
	uint32_t cframe_frame, cframe_previous, copies_entries;
	uint32_t str_compact_extra;                            /* how much later other characters than ASCII begin */
	uint32_t str_kind_bit, str_compact_bit, str_ascii_bit; /* in its state; the lowest of the kind's three */

	uint32_t thread_pointer_distance; /* from a thread's id. The C library decides it, so the table has none. */
};

/* A zeroed row ends it. */
extern const struct cpython_layout cpython_layouts[];

/* The facts' details are the layout, with its offsets looked up. */
static inline struct cpython_layout cpython_layout_of(const struct interpreter_facts *facts)
{
	struct cpython_layout layout;

	static_assert(sizeof(layout) <= sizeof(facts->details), "the details hold a layout");
	memcpy(&layout, facts->details, sizeof(layout));
	return layout;
}

/* The words of a copy's header. */
enum {
	CPYTHON_WORD_THREAD = WORD_FIRST_FREE,
	CPYTHON_WORD_THREAD_ID,
	CPYTHON_WORD_CFRAME,
};

/* The words that are kept of each frame. The first six are a function_ref. */
enum {
	CPYTHON_KEPT_NAME,
	CPYTHON_KEPT_FILE,
	CPYTHON_KEPT_LINES,
	CPYTHON_KEPT_FIRST_LINE, /* in a copy, with the field that shares its word */
	CPYTHON_KEPT_NAMES_DIGEST,
	CPYTHON_KEPT_LINES_DIGEST,
	CPYTHON_KEPT_FRAME,
	CPYTHON_KEPT_BYTECODE, /* the code object, or the thread's copy of its bytecode */
	CPYTHON_KEPT_INSTRUCTION,
	CPYTHON_KEPT_ENTRY,
	CPYTHON_N_KEPT,
};

int cpython_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
		    struct interpreter_facts *ret);
void cpython_list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames);
bool cpython_look_up(const struct look_up_context *context, const struct function_ref *function,
		     struct function_text *ret);

/* Appends the ranges of a code object's table of lines. Their ends are offsets in bytes. */
int cpython_decode_lines(uint32_t minor, struct cursor table, uint32_t first_line, struct line_range_vec *out);
