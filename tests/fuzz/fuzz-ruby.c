/* A Ruby process's memory (interpreters.h). */

#include "daemon/runtime/ruby.h"

#include "tests/fuzz/interpreters.h"

/* Where things are in a seed. */
enum {
	AT_VERSION = INPUT_BASE,
	AT_VARIABLES = INPUT_BASE + 0x20,
	AT_THREAD_POINTER = INPUT_BASE + 0x80,
	AT_VM = INPUT_BASE + 0x100,
	AT_THREAD = INPUT_BASE + 0x300,
	AT_CONTEXT = INPUT_BASE + 0x380,
	AT_FRAMES = INPUT_BASE + 0x400,
	AT_ENVIRONMENTS = INPUT_BASE + 0x490,
	AT_METHOD = INPUT_BASE + 0x4c0,
	AT_ISEQ = INPUT_BASE + 0x500,
	AT_BODY = INPUT_BASE + 0x540,
	AT_LINES = INPUT_BASE + 0x600,
	AT_LINE_INDEX = INPUT_BASE + 0x640,
	AT_STRINGS = INPUT_BASE + 0x700,
	AT_CLASS = INPUT_BASE + 0x800,
	AT_CLASS_PARTS = INPUT_BASE + 0x900,
	AT_STACK = INPUT_BASE + 0xa00,
	AT_END = INPUT_BASE + 0xc00,
};

#define N_NATIVE_FRAMES 3
#define SPACING 0x40
#define NAME_KEY 77

static bool native_frame(const struct frame_evidence *evidence, size_t level, struct native_frame *ret)
{
	*ret = (struct native_frame){ .stack_pointer = AT_STACK + level * SPACING, .runtimes = RUBY_BIT };
	return level < N_NATIVE_FRAMES;
}

bool fuzz_input(struct cursor bytes)
{
	const struct fuzzed_interpreter fuzzed = {
		.runtime = RUBY_BIT,
		.symbols = { [RUBY_VERSION].address = AT_VERSION, [RUBY_THREAD_CLASS].address = AT_VARIABLES },
		.first_words = { [WORD_THREAD_POINTER] = AT_THREAD_POINTER },
		.stack = { AT_STACK, AT_END },
		.native_frame = native_frame,
	};

	return fuzz_interpreter(&fuzzed, bytes);
}

static uint64_t put_string(const struct ruby_layout *layout, uint64_t address, const char *text)
{
	uint64_t length = strlen(text), in_flags = layout->embedded_length_bits != 0 ? length : 0;

	put_word(address, RUBY_TYPE_STRING | in_flags << layout->embedded_length_shift);
	put_word(address + layout->string_length, length);
	seed_replace(address + layout->string_embedded - INPUT_BASE, text, length);
	return address;
}

/* The VM's class also has the method. */
static void put_class(const struct ruby_layout *layout)
{
	uint64_t name = put_string(layout, AT_STRINGS, "RubyVM"), parts = AT_CLASS_PARTS;

	put_word(AT_CLASS, RUBY_TYPE_CLASS | UINT64_C(1) << 32);
	if (layout->class_style == RUBY_CLASS_TABLE) {
		put_word(AT_CLASS + layout->class_extension, parts);
		put_word(parts + layout->extension_table, parts + SPACING);
		put_word(parts + SPACING + layout->table_entries, parts + 2 * SPACING);
		put_word(parts + 2 * SPACING + 8, NAME_KEY);
		put_word(parts + 2 * SPACING + 16, name);
	} else if (layout->class_style == RUBY_CLASS_SHAPE) {
		put_word(AT_CLASS + layout->class_variables, parts);
		put_word(parts, name);
		put_word(AT_VM + layout->vm_shapes, parts + SPACING);
		put_word(parts + SPACING + layout->shape_size + layout->shape_key, NAME_KEY);
		put_u32(parts + SPACING + layout->shape_size + layout->shape_n_variables, 1);
	} else {
		put_word(AT_CLASS + layout->class_name, name);
	}
}

static void put_vm(const struct ruby_layout *layout)
{
	put_word(AT_VERSION, layout->major | (uint64_t)layout->minor << 32);
	put_word(AT_VARIABLES + 8, AT_VM);
	/* Its object. */
	put_word(AT_VM, AT_VARIABLES + 16);
	put_word(AT_VARIABLES + 24, AT_CLASS);
	put_word(AT_VM + layout->vm_main_thread, AT_THREAD);
	put_word(AT_THREAD + layout->thread_vm, AT_VM);
	put_word(AT_THREAD + layout->thread_context, AT_CONTEXT);
	if (layout->thread_native != 0)
		put_word(AT_THREAD + layout->thread_native, AT_THREAD);
	put_word(AT_THREAD + layout->native_id, AT_THREAD_POINTER);
	put_word(AT_THREAD_POINTER - 8, AT_CONTEXT);
	put_word(AT_CONTEXT + layout->context_thread, AT_THREAD);
}

/* A block, in its method. */
static void put_frames(const struct ruby_layout *layout)
{
	const uint64_t outer = AT_ENVIRONMENTS + 24;

	put_word(AT_CONTEXT + layout->context_stack, AT_FRAMES);
	put_word(AT_CONTEXT + layout->context_stack_size, layout->frame_size / 4);
	put_word(AT_CONTEXT + layout->context_frame, AT_FRAMES);
	for (uint64_t i = 0; i < 2; i++) {
		put_word(AT_FRAMES + i * layout->frame_size + layout->frame_iseq, AT_ISEQ);
		put_word(AT_FRAMES + i * layout->frame_size + layout->frame_environment, AT_ENVIRONMENTS + i * 24);
	}
	put_word(AT_ENVIRONMENTS - 8, outer);
	put_word(outer - 16, AT_METHOD);
	put_word(outer, RUBY_FRAME_OF_METHOD | RUBY_FRAME_IS_LOCAL | RUBY_FRAME_IS_ENTRY);
	put_word(AT_METHOD, RUBY_TYPE_METHOD_ENTRY);
	put_word(AT_METHOD + layout->method_owner, AT_CLASS);
}

/* Another function's, and then the evaluator's. Only the right kind of buffer leads to it. */
static void put_tags(const struct ruby_layout *layout, bool is_compilers)
{
	struct ruby_jump_buffer buffer = is_compilers ? RUBY_COMPILERS_BUFFER : RUBY_LIBRARYS_BUFFER;
	uint64_t inner = AT_STACK + layout->tag_buffer, outer = AT_STACK + 0x100;

	put_word(AT_CONTEXT + layout->context_tag, AT_STACK);
	put_word(inner + buffer.resume_address, 1);
	put_word(inner + 16, is_compilers ? AT_STACK : 0);
	put_word(inner + buffer.size, outer);
	put_word(outer + layout->tag_value, layout->nil);
}

static void put_iseq(const struct ruby_layout *layout)
{
	put_word(AT_ISEQ, RUBY_TYPE_ISEQ);
	put_word(AT_ISEQ + layout->iseq_body, AT_BODY);
	put_u32(AT_BODY + layout->body_size, 60);
	put_word(AT_BODY + layout->body_label, put_string(layout, AT_STRINGS + SPACING, "block in total"));
	put_word(AT_BODY + layout->body_path, put_string(layout, AT_STRINGS + 2 * SPACING, "cart.rb"));
	put_word(AT_BODY + layout->body_lines, AT_LINES);
	put_word(AT_BODY + layout->body_n_lines, 2);
	put_word(AT_BODY + layout->body_line_index, AT_LINE_INDEX);
	put_u32(AT_LINES, 5);
	put_word(AT_LINE_INDEX, 1);
}

void fuzz_make_seeds(char **files)
{
	static const char empty[AT_END - INPUT_BASE];

	for (const struct ruby_layout *layout = ruby_layouts; layout->major != 0; layout++) {
		seed_put(empty, sizeof(empty));
		put_vm(layout);
		put_class(layout);
		put_frames(layout);
		put_tags(layout, layout->minor % 2 == 0);
		put_iseq(layout);
		seed_save();
	}
}
