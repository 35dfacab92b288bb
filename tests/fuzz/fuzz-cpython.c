/* A CPython process's memory (interpreters.h). */

#include "daemon/runtime/cpython.h"

#include "tests/fuzz/interpreters.h"

/* Where things are in a seed. */
enum {
	AT_VERSION = INPUT_BASE,
	AT_RUNTIME = INPUT_BASE + 0x40,
	AT_THREAD_POINTER = INPUT_BASE + 0x400,
	AT_INTERPRETER = INPUT_BASE + 0xa00,
	AT_THREAD = INPUT_BASE + 0xb00,
	AT_CODE = INPUT_BASE + 0xc00,
	AT_NAME = INPUT_BASE + 0xd00,
	AT_LINES = INPUT_BASE + 0xd80,
	AT_TYPES = INPUT_BASE + 0xe00,
	AT_FRAME = INPUT_BASE + 0xf00,
	AT_STACK = INPUT_BASE + 0x1000,
	AT_END = INPUT_BASE + 0x1200,
};

#define N_NATIVE_FRAMES 3
#define NATIVE_FRAME_SIZE 0x100

/* The innermost is the evaluator's. */
static bool native_frame(const struct frame_evidence *evidence, size_t level, struct native_frame *ret)
{
	*ret = (struct native_frame){
		.stack_pointer = AT_STACK + level * NATIVE_FRAME_SIZE,
		.size = NATIVE_FRAME_SIZE + level,
		.address = level,
		.runtimes = CPYTHON_BIT,
	};
	return level < N_NATIVE_FRAMES;
}

bool fuzz_input(struct cursor bytes)
{
	const struct fuzzed_interpreter fuzzed = {
		.runtime = CPYTHON_BIT,
		.symbols = {
			[CPYTHON_RUNTIME].address = AT_RUNTIME,
			[CPYTHON_VERSION].address = AT_VERSION,
			[CPYTHON_EVALUATOR].size = 1,
		},
		.first_words = { [WORD_THREAD_POINTER] = AT_THREAD_POINTER },
		.stack = { AT_STACK, AT_END },
		.native_frame = native_frame,
	};

	return fuzz_interpreter(&fuzzed, bytes);
}

static void put_type(const struct cpython_offsets *at, uint64_t object, uint64_t type, const char *name)
{
	put_word(object + at->object_type, type);
	put_word(type + at->type_name, type + 0x40);
	seed_replace(type + 0x40 - INPUT_BASE, name, strlen(name) + 1);
}

static void put_code(const struct cpython_layout *layout, const struct cpython_offsets *at)
{
	/* One range of 4 bytes, a line after the first. */
	const char *table = layout->minor <= 10 ? "\x04\x01" : "\xe9\x02";

	seed_replace(AT_CODE + at->code_first_line - INPUT_BASE, &(uint32_t){ 5 }, sizeof(uint32_t));
	put_word(AT_CODE + at->code_name, AT_NAME);
	put_word(AT_CODE + at->code_file, AT_NAME);
	put_word(AT_CODE + at->code_lines, AT_LINES);

	put_type(at, AT_NAME, AT_TYPES, "str");
	put_word(AT_NAME + at->str_length, 5);
	put_word(AT_NAME + at->str_state, layout->str_kind_bit | layout->str_compact_bit | layout->str_ascii_bit);
	seed_replace(AT_NAME + at->str_ascii_data - INPUT_BASE, "total", 5);

	put_type(at, AT_LINES, AT_TYPES + 0x80, "bytes");
	put_word(AT_LINES + at->bytes_size, 2);
	seed_replace(AT_LINES + at->bytes_data - INPUT_BASE, table, 2);
}

static void put_frames(const struct cpython_layout *layout, const struct cpython_offsets *at)
{
	uint64_t cframe = AT_STACK + 0x80, entry = layout->minor == 11 ? AT_FRAME : AT_STACK;

	put_word(AT_THREAD + at->thread_frame, layout->cframe_previous != 0 ? cframe : AT_FRAME);
	put_word(cframe + layout->cframe_frame, AT_FRAME);
	put_word(AT_FRAME + at->frame_code, AT_CODE);
	if (layout->minor <= 10)
		return;
	put_word(AT_FRAME + at->frame_instruction, AT_CODE + at->code_bytecode);
	if (at->code_copies != 0) {
		put_word(AT_CODE + at->code_copies, AT_CODE + 0xe0);
		put_word(AT_CODE + 0xe0 + layout->copies_entries, AT_CODE + at->code_bytecode);
	}
	if (entry != AT_FRAME)
		put_word(AT_FRAME + at->frame_previous, entry);
	seed_replace(entry + at->frame_entry - INPUT_BASE, &(uint8_t){ (uint8_t)layout->entry_value }, 1);
}

/* A version that publishes its offsets gets those of 3.12. Returns the offsets that hold. */
static struct cpython_offsets put_published(const struct cpython_layout *layout, uint64_t version)
{
	uint32_t positions[sizeof(layout->offsets) / sizeof(uint32_t)], values[ARRAY_SIZE(positions)];
	const struct cpython_layout *older = cpython_layouts;
	struct cpython_offsets offsets;

	if (layout->published_version == 0)
		return layout->offsets;
	while (older->minor != 12)
		older++;
	offsets = older->offsets;
	offsets.frame_copy_index = layout->offsets.frame_copy_index != 0 ? 64 : 0;
	offsets.code_copies = layout->offsets.code_copies != 0 ? 184 : 0;
	/* The table takes the start of the runtime. */
	offsets.runtime_interpreters = 0x380;

	memcpy(positions, &layout->offsets, sizeof(positions));
	memcpy(values, &offsets, sizeof(values));
	for (size_t i = 0; i < ARRAY_SIZE(positions); i++)
		put_word(AT_RUNTIME + positions[i], values[i]);
	seed_replace(AT_RUNTIME - INPUT_BASE, "xdebugpy", 8);
	put_word(AT_RUNTIME + layout->published_version, version);
	put_word(AT_RUNTIME + layout->published_free_threaded, layout->is_free_threaded);
	return offsets;
}

void fuzz_make_seeds(char **files)
{
	static const char empty[AT_END - INPUT_BASE];

	for (const struct cpython_layout *layout = cpython_layouts; layout->minor != 0; layout++) {
		uint64_t version = 0x030000f0 | layout->minor << 16;
		struct cpython_offsets at;

		seed_put(empty, sizeof(empty));
		put_word(AT_VERSION, version);
		at = put_published(layout, version);
		put_word(AT_RUNTIME + at.runtime_interpreters, AT_INTERPRETER);
		put_word(AT_INTERPRETER + at.interpreter_threads, AT_THREAD);
		put_word(AT_THREAD + at.thread_id, AT_THREAD_POINTER);
		/* A key, as glibc keeps it. */
		put_word(AT_THREAD_POINTER + 0x310, 1);
		put_word(AT_THREAD_POINTER + 0x318, AT_THREAD);
		put_frames(layout, &at);
		put_code(layout, &at);
		seed_save();
	}
}
