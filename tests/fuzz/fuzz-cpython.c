/* A CPython process's memory and the copies that are made of it, all of which its user can forge. An input is the
 * memory. It is inspected, its recipe is followed as the copier would, and the frames are listed and named. */

#include "daemon/catalog/function-table.h"
#include "daemon/reader/reader.h"
#include "daemon/runtime/cpython.h"
#include "daemon/runtime/recipe-builder.h"
#include "tests/fuzz/fuzz.h"

/* Where things are in a seed. The input's first byte is at BASE. */
#define BASE 0x10000
enum {
	AT_VERSION = BASE,
	AT_RUNTIME = BASE + 0x40,
	AT_THREAD_POINTER = BASE + 0x400,
	AT_INTERPRETER = BASE + 0xa00,
	AT_THREAD = BASE + 0xb00,
	AT_CODE = BASE + 0xc00,
	AT_NAME = BASE + 0xd00,
	AT_LINES = BASE + 0xd80,
	AT_TYPES = BASE + 0xe00,
	AT_FRAME = BASE + 0xf00,
	AT_STACK = BASE + 0x1000,
	AT_END = BASE + 0x1200,
};

#define N_NATIVE_FRAMES 3
#define NATIVE_FRAME_SIZE 0x100

struct input_memory {
	struct process_memory memory;
	struct cursor bytes;
};

static bool read_input(const struct process_memory *memory, uint64_t address, void *out, size_t size)
{
	struct cursor found = cursor_slice(((const struct input_memory *)memory)->bytes, address - BASE, size);

	cursor_copy(&found, out, size);
	return !found.failed;
}

static void run_read(const struct input_memory *input, const struct recipe_read *read, uint64_t *words)
{
	const struct recipe_condition *when = &read->when;
	uint64_t address =
		(words[read->from] & ~(uint64_t)read->tag_mask) + (uint64_t)read->offset + 8 * words[read->index];
	bool is_equal = ((uint32_t)(words[when->word] >> when->shift) & when->mask) == when->value;
	struct cursor bytes;

	if (words[read->from] == 0 || is_equal == when->is_negated)
		return;
	if (!read->is_digest) {
		expect(read->to * 8 + read->size <= RECIPE_WORDS * 8);
		read_input(&input->memory, address, &words[read->to], read->size);
		return;
	}
	bytes = cursor_slice(input->bytes, address - BASE, words[read->size] << read->size_shift);
	words[read->to] = recipe_digest(words[read->to], bytes);
}

static void make_copy(const struct input_memory *input, const struct recipe *recipe, struct byte_vec *out)
{
	uint64_t words[RECIPE_WORDS] = { [WORD_THREAD_POINTER] = AT_THREAD_POINTER };
	struct copy_header header = {};

	for (size_t i = 0; i < recipe->n_first_reads; i++)
		run_read(input, &recipe->first_reads[i], words);
	memcpy(header.words, words, sizeof(header.words));
	expect(byte_vec_extend_to(out, sizeof(header)) == 0);
	for (; header.n_frames < RECIPE_FRAMES_MAX && words[WORD_FRAME] != 0; header.n_frames++) {
		memset(words + RECIPE_FRAME_WORDS, 0, 8 * (RECIPE_WORDS - RECIPE_FRAME_WORDS));
		for (size_t i = 0; i < recipe->n_frame_reads; i++)
			run_read(input, &recipe->frame_reads[i], words);
		for (size_t i = 0; i < recipe->n_kept; i++)
			expect(byte_vec_append(out, (const char *)&words[recipe->kept[i]], 8) == 0);
		words[WORD_FRAME] = words[recipe->link];
	}
	header.is_cut = words[WORD_FRAME] != 0;
	memcpy(out->items, &header, sizeof(header));
}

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

static int ask_reader(enum message_type type, const struct input_memory *input, const struct byte_vec *tail,
		      struct byte_vec *out)
{
	_cleanup_(byte_vec_done) struct byte_vec body = {};
	struct reader_job job = { .runtime = CPYTHON_BIT };

	expect(byte_vec_append(&body, (const char *)&job, sizeof(job)) == 0);
	expect(byte_vec_append(&body, tail->items, tail->n) == 0);
	return reader_answer(type, BYTES_OF(body), &input->memory, out);
}

/* True if the innermost frame gets a name and a line. */
static bool name_frames(const struct input_memory *input, const struct interpreter_facts *facts,
			const struct runtime_frames *frames)
{
	_cleanup_(function_table_done) struct function_table table = {};
	_cleanup_(byte_vec_done) struct byte_vec request = {}, answer = {};
	const struct site *first;
	size_t n;

	expect(function_table_init(&table, runtimes_find_interpreter(CPYTHON_BIT)) == 0);
	for (size_t i = 0; i < frames->n; i++)
		expect(function_table_frame(&table, &frames->items[i], 1, 0).image == table.image);
	n = function_table_gather_job(&table);
	expect(byte_vec_append(&request, (const char *)facts, sizeof(*facts)) == 0);
	for (size_t i = 0; i < n; i++) {
		const struct function_ref *ref = &table.functions.items[table.wanted.items[i].index].ref;

		expect(byte_vec_append(&request, (const char *)ref, sizeof(*ref)) == 0);
	}
	expect(ask_reader(MESSAGE_LOOK_UP, input, &request, &answer) == 0);
	function_table_take_answer(&table, n, BYTES_OF(answer), 0);

	/* The reader may have been taken over, so any bytes must do as an answer. */
	function_table_frame(&table, &(struct runtime_frame){ .function.words = { 1 } }, 1, 0);
	if (table.wanted.n > 0)
		function_table_take_answer(&table, 1, cursor_slice(input->bytes, 8, input->bytes.left - 8), 0);

	first = table.image->sites.items;
	return first->name != 0 && first->place != 0 && table.image->places.items[first->place - 1].line != 0;
}

bool fuzz_input(struct cursor bytes)
{
	static struct runtime_frames frames;
	const struct runtime_symbol symbols[RUNTIME_SYMBOLS_MAX] = {
		[CPYTHON_RUNTIME].address = AT_RUNTIME,
		[CPYTHON_VERSION].address = AT_VERSION,
		[CPYTHON_EVALUATOR].size = 1,
	};
	_cleanup_(byte_vec_done) struct byte_vec request = {}, answer = {}, copy = {};
	struct input_memory input = { { read_input }, bytes };
	struct interpreter_facts facts;
	struct frame_evidence evidence = { .native_frame = native_frame, .facts = &facts, .symbols = symbols };

	expect(byte_vec_append(&request, (const char *)symbols, sizeof(symbols)) == 0);
	if (ask_reader(MESSAGE_INSPECT, &input, &request, &answer) < 0)
		return false;
	memcpy(&facts, answer.items, sizeof(facts));
	make_copy(&input, &facts.recipe, &copy);

	evidence.stack = (struct stack_copy){ AT_STACK, cursor_slice(bytes, AT_STACK - BASE, AT_END - AT_STACK) };
	evidence.copy = BYTES_OF(copy);
	frames.n = 0;
	cpython_list_frames(&evidence, &frames);
	return frames.n > 0 && name_frames(&input, &facts, &frames);
}

static void put_word(uint64_t address, uint64_t value)
{
	seed_replace(address - BASE, &value, sizeof(value));
}

static void put_type(const struct cpython_offsets *at, uint64_t object, uint64_t type, const char *name)
{
	put_word(object + at->object_type, type);
	put_word(type + at->type_name, type + 0x40);
	seed_replace(type + 0x40 - BASE, name, strlen(name) + 1);
}

static void put_code(const struct cpython_layout *layout, const struct cpython_offsets *at)
{
	/* One range of 4 bytes, a line after the first. */
	const char *table = layout->minor <= 10 ? "\x04\x01" : "\xe9\x02";

	seed_replace(AT_CODE + at->code_first_line - BASE, &(uint32_t){ 5 }, sizeof(uint32_t));
	put_word(AT_CODE + at->code_name, AT_NAME);
	put_word(AT_CODE + at->code_file, AT_NAME);
	put_word(AT_CODE + at->code_lines, AT_LINES);

	put_type(at, AT_NAME, AT_TYPES, "str");
	put_word(AT_NAME + at->str_length, 5);
	put_word(AT_NAME + at->str_state, layout->str_kind_bit | layout->str_compact_bit | layout->str_ascii_bit);
	seed_replace(AT_NAME + at->str_ascii_data - BASE, "total", 5);

	put_type(at, AT_LINES, AT_TYPES + 0x80, "bytes");
	put_word(AT_LINES + at->bytes_size, 2);
	seed_replace(AT_LINES + at->bytes_data - BASE, table, 2);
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
	seed_replace(entry + at->frame_entry - BASE, &(uint8_t){ (uint8_t)layout->entry_value }, 1);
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
	seed_replace(AT_RUNTIME - BASE, "xdebugpy", 8);
	put_word(AT_RUNTIME + layout->published_version, version);
	put_word(AT_RUNTIME + layout->published_free_threaded, layout->is_free_threaded);
	return offsets;
}

void fuzz_make_seeds(char **files)
{
	static const char empty[AT_END - BASE];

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
