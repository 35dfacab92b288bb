/* A PHP process's memory (interpreters.h). */

#include "daemon/runtime/php.h"

#include "tests/fuzz/interpreters.h"

/* Where things are in a seed. */
enum {
	AT_MODULES = INPUT_BASE,
	AT_GLOBALS = INPUT_BASE + 0x80,
	AT_FRAMES = INPUT_BASE + 0x300,
	AT_FUNCTION = INPUT_BASE + 0x400,
	AT_CLASS = INPUT_BASE + 0x500,
	AT_STRINGS = INPUT_BASE + 0x540,
	AT_INSTRUCTIONS = INPUT_BASE + 0x600,
	AT_END = INPUT_BASE + 0x640,
};

#define N_NATIVE_FRAMES 3
#define SPACING 0x40

/* The inner two are the evaluator's. */
static bool native_frame(const struct frame_evidence *evidence, size_t level, struct native_frame *ret)
{
	*ret = (struct native_frame){ .stack_pointer = AT_END + level * SPACING,
				      .address = level + 1,
				      .runtimes = PHP_BIT };
	return level < N_NATIVE_FRAMES;
}

bool fuzz_input(struct cursor bytes)
{
	const struct fuzzed_interpreter fuzzed = {
		.runtime = PHP_BIT,
		.symbols = {
			[PHP_GLOBALS].address = AT_GLOBALS,
			[PHP_MODULES].address = AT_MODULES,
			[PHP_EVALUATOR].size = N_NATIVE_FRAMES,
			[PHP_RESUME].size = N_NATIVE_FRAMES,
		},
		.first_words = {
			[WORD_USER_SP] = AT_END,
			[WORD_USER_R14] = AT_FRAMES,
			[WORD_USER_R15] = AT_INSTRUCTIONS,
		},
		.native_frame = native_frame,
	};

	return fuzz_interpreter(&fuzzed, bytes);
}

static uint64_t put_string(const struct php_layout *layout, uint64_t address, const char *text)
{
	put_word(address + layout->string_length, strlen(text));
	seed_replace(address + layout->string_data - INPUT_BASE, text, strlen(text));
	return address;
}

static void put_function(const struct php_layout *layout)
{
	put_word(AT_FUNCTION, layout->builtin_type + 1);
	put_word(AT_FUNCTION + layout->function_name, put_string(layout, AT_STRINGS, "{closure}"));
	put_word(AT_FUNCTION + layout->function_file, put_string(layout, AT_STRINGS + SPACING, "cart.php"));
	put_word(AT_FUNCTION + layout->function_class, AT_CLASS);
	put_word(AT_CLASS + layout->class_name, put_string(layout, AT_STRINGS + 2 * SPACING, "Cart"));
	put_word(AT_FUNCTION + layout->function_instructions, AT_INSTRUCTIONS);
	put_u32(AT_FUNCTION + layout->function_n_instructions, 2);
	put_u32(AT_INSTRUCTIONS + layout->instruction_line, 5);
}

void fuzz_make_seeds(char **files)
{
	static const char empty[AT_END - INPUT_BASE];

	for (const struct php_layout *layout = php_layouts; layout->api != 0; layout++) {
		seed_put(empty, sizeof(empty));
		/* The table, its first entry, and that one's module. */
		put_word(AT_MODULES + 16, AT_MODULES + 0x20);
		put_word(AT_MODULES + 0x20, AT_MODULES + 0x40);
		put_u32(AT_MODULES + 0x44, layout->api);

		put_word(AT_GLOBALS + layout->globals_frame, AT_FRAMES);
		put_word(AT_FRAMES + layout->frame_previous, AT_FRAMES + SPACING);
		for (uint64_t frame = AT_FRAMES; frame <= AT_FRAMES + SPACING; frame += SPACING) {
			put_word(frame + layout->frame_function, AT_FUNCTION);
			put_word(frame + layout->frame_instruction, AT_INSTRUCTIONS);
			put_u32(frame + layout->frame_flags, layout->entry_flag);
		}
		put_function(layout);
		seed_save();
	}
}
