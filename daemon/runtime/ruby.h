/* ruby: what the files about CRuby share. ruby.c has its row of the table of runtimes.
 *
 * A thread-local variable leads to the running fiber's execution context, which has an array of frames. A frame has an
 * instruction sequence, or iseq, with a label, a path and a table of lines, and an environment, which has the frame's
 * flags and its method's entry. That entry leads to the class.
 *
 * One call of the evaluator, vm_exec(), runs a series of frames, and the outermost of those has a flag for that. Each
 * call keeps a tag for exceptions on the native stack. */
#pragma once

#include "daemon/runtime/runtime.h"

#define RUBY_BIT (1 << 5)

/* In the order of the row's `symbols`. */
enum {
	RUBY_VERSION,
	RUBY_THREAD_CLASS,
	RUBY_N_SYMBOLS,
};

/* These are the same in every version, which make-ruby-layouts checks. */
enum {
	RUBY_TYPE_MASK = 0x1f,
	RUBY_TYPE_CLASS = 2,
	RUBY_TYPE_MODULE = 3,
	RUBY_TYPE_STRING = 5,
	RUBY_TYPE_ARRAY = 7,

	RUBY_INTERNAL_TYPE_MASK = 0xf01f,
	RUBY_TYPE_SPECIAL_VARIABLES = 0x201a,
	RUBY_TYPE_METHOD_ENTRY = 0x601a,
	RUBY_TYPE_ISEQ = 0x701a,

	RUBY_STRING_IS_APART = 0x2000, /* its bytes are not within the object */

	RUBY_FRAME_KIND_MASK = 0x7fff0001,
	RUBY_FRAME_OF_METHOD = 0x11110001,
	RUBY_FRAME_OF_FILE = 0x44440001,
	RUBY_FRAME_DUMMY = 0x79990001,
	RUBY_FRAME_IS_LOCAL = 0x2, /* it has no outer environment */
	RUBY_FRAME_IS_ENTRY = 0x20,
	RUBY_FRAME_IS_C = 0x80,
};

/* A tag has a jump buffer, and then the address of the previous tag. A build uses either of two kinds of setjmp(). */
struct ruby_jump_buffer {
	uint32_t size, resume_address;
};

#define RUBY_COMPILERS_BUFFER ((struct ruby_jump_buffer){ 40, 8 })
#define RUBY_LIBRARYS_BUFFER ((struct ruby_jump_buffer){ 200, 56 })

/* Where a class has its name, and a singleton class the object that it belongs to. */
enum ruby_class_style {
	RUBY_CLASS_TABLE,  /* 3.1: the first entry of its table of variables, if that has the right key */
	RUBY_CLASS_SHAPE,  /* 3.2: the first of its variables, if its shape says so */
	RUBY_CLASS_FIELDS, /* in fields of their own */
};

/* Each is a field's offset in the struct that its name begins with, unless it says otherwise. */
struct ruby_layout {
	uint32_t major, minor;
	uint32_t nil, singleton_flag; /* values */
	uint32_t vm_main_thread, vm_shapes;
	uint32_t thread_vm, thread_context, thread_native, native_id; /* 3.1 has the id in the thread itself */
	uint32_t context_stack, context_stack_size, context_frame, context_tag, context_thread;
	uint32_t tag_value, tag_buffer;
	uint32_t frame_size, frame_instruction, frame_iseq, frame_environment;
	uint32_t iseq_body, body_size, body_instructions, body_path, body_label;
	uint32_t body_lines, body_n_lines, body_line_index, line_entry_size;
	uint32_t method_owner, variables_method;
	uint32_t string_length, string_pointer, string_embedded, array_embedded;
	uint32_t embedded_length_shift, embedded_length_bits; /* in a string's flags; 0 if it has a field for that */

	uint32_t class_style;
	uint32_t class_name, class_attached;
	uint32_t class_extension, extension_table, table_entries;
	uint32_t class_variables, shape_size, shape_key, shape_n_variables, shape_parent;

	/* Found in the process. */
	uint32_t name_key;
	uint64_t shapes;
};

/* A zeroed row ends it. */
extern const struct ruby_layout ruby_layouts[];

static inline struct ruby_layout ruby_layout_of(const struct interpreter_facts *facts)
{
	struct ruby_layout layout;

	static_assert(sizeof(layout) <= sizeof(facts->details), "the details hold a layout");
	memcpy(&layout, facts->details, sizeof(layout));
	return layout;
}

/* The words of a copy's header. */
enum {
	RUBY_WORD_CONTEXT = WORD_FIRST_FREE,
	RUBY_WORD_STACK, /* of frames and values */
	RUBY_WORD_STACK_END,
	RUBY_WORD_TAG,
};

/* The words that are kept of each frame. */
enum {
	RUBY_KEPT_FLAGS,
	RUBY_KEPT_ENVIRONMENT,
	RUBY_KEPT_OUTER_ENVIRONMENT,
	RUBY_KEPT_ISEQ,
	RUBY_KEPT_INSTRUCTION,
	RUBY_KEPT_INSTRUCTIONS,
	RUBY_KEPT_NAMES_DIGEST, /* of the label and the path */
	RUBY_KEPT_LINES_DIGEST,
	RUBY_KEPT_OWNER_FLAGS,
	RUBY_KEPT_CLASS_FLAGS, /* of the owner, or of what it belongs to if it is a singleton class */
	RUBY_KEPT_CLASS_NAME,
	RUBY_KEPT_CLASS_DIGEST,
	RUBY_N_KEPT,
};

/* A frame's `instruction` is twice the index of one, or one more if the frame is either at that or at the next. */
#define RUBY_POSITIONS 2

/* The words of a function_ref. */
enum {
	RUBY_REF_NAMES_DIGEST,
	RUBY_REF_LINES_DIGEST,
	RUBY_REF_CLASS_DIGEST, /* its lowest bit is set for a singleton class. 0 if there is no class's name. */
	RUBY_REF_ISEQ,         /* the first hint */
	RUBY_REF_CLASS_NAME,
	RUBY_REF_CLASS_FLAGS,
};

int ruby_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
		 struct interpreter_facts *ret);
void ruby_list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames);
bool ruby_look_up(const struct look_up_context *context, const struct function_ref *function,
		  struct function_text *ret);

struct recipe_builder;

/* It goes on from reads that have brought the context into its word. */
void ruby_add_reads(const struct ruby_layout *layout, struct recipe_builder *builder);

#define RUBY_STRING_MAX 4096

struct ruby_string {
	char text[RUBY_STRING_MAX + 1];
	size_t length;
};

bool ruby_read_string(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t object,
		      struct ruby_string *ret);

/* For RUBY_CLASS_SHAPE: the key of the first variable of a class that has these flags, or 0. */
uint32_t ruby_first_key(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t flags);
