#include "tests/fuzz/interpreters.h"

#include "daemon/catalog/function-table.h"
#include "daemon/reader/reader.h"
#include "daemon/runtime/recipe-builder.h"

struct input_memory {
	struct process_memory memory;
	struct cursor bytes;
	uint32_t runtime;
};

static bool read_input(const struct process_memory *memory, uint64_t address, void *out, size_t size)
{
	struct cursor found = cursor_slice(((const struct input_memory *)memory)->bytes,
					   (address - INPUT_BASE) & ~(uint64_t)INPUT_MIRROR, size);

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
	if (read->digest_unit == 0) {
		if (read->size == 0)
			words[read->to] = address;
		expect(read->to * 8 + read->size <= RECIPE_WORDS * 8);
		read_input(&input->memory, address, &words[read->to], read->size);
		return;
	}
	bytes = cursor_slice(input->bytes, address - INPUT_BASE, recipe_digest_size(read, words[read->size]));
	words[read->to] = recipe_digest(words[read->to], bytes);
}

static void make_copy(const struct input_memory *input, const struct recipe *recipe, const uint64_t *first_words,
		      struct byte_vec *out)
{
	uint64_t words[RECIPE_WORDS] = {};
	struct copy_header header = {};

	memcpy(words, first_words, sizeof(header.words));
	words[WORD_FRAME] = recipe->start;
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
		words[WORD_FRAME] = words[recipe->link] == words[recipe->end] ? 0 : words[recipe->link];
	}
	header.is_cut = words[WORD_FRAME] != 0;
	memcpy(out->items, &header, sizeof(header));
}

static int ask_reader(enum message_type type, const struct input_memory *input, const struct byte_vec *tail,
		      struct byte_vec *out)
{
	_cleanup_(reader_states_done) struct reader_states states = { .clock = &system_clock };
	_cleanup_(byte_vec_done) struct byte_vec body = {};
	struct reader_job job = { .runtime = input->runtime };

	expect(byte_vec_append(&body, (const char *)&job, sizeof(job)) == 0);
	expect(byte_vec_append(&body, tail->items, tail->n) == 0);
	return reader_answer(&states, type, BYTES_OF(body), &input->memory, out);
}

static bool name_frames(const struct input_memory *input, const struct interpreter_facts *facts,
			const struct runtime_frames *frames)
{
	static struct frame_cache cache;
	_cleanup_(function_table_done) struct function_table table = {};
	_cleanup_(byte_vec_done) struct byte_vec request = {}, answer = {};
	const struct site *first;
	size_t n;

	expect(function_table_init(&table, runtimes_find_interpreter(input->runtime)) == 0);
	for (size_t i = 0; i < frames->n; i++)
		expect(function_table_frame(&table, &cache, &frames->items[i], 1, 0).image == table.image);
	n = function_table_gather_job(&table);
	expect(byte_vec_append(&request, (const char *)facts, sizeof(*facts)) == 0);
	for (size_t i = 0; i < n; i++) {
		const struct function_ref *ref = &table.functions.items[table.wanted.items[i].index].ref;

		expect(byte_vec_append(&request, (const char *)ref, sizeof(*ref)) == 0);
	}
	expect(ask_reader(MESSAGE_LOOK_UP, input, &request, &answer) == 0);
	function_table_take_answer(&table, n, BYTES_OF(answer), 0);

	/* The reader may have been taken over, so any bytes must do as an answer. */
	function_table_frame(&table, &cache, &(struct runtime_frame){ .function.words = { 1 } }, 1, 0);
	if (table.wanted.n > 0)
		function_table_take_answer(&table, 1, cursor_slice(input->bytes, 8, input->bytes.left - 8), 0);

	first = table.image->sites.items;
	return first->name != 0 && first->place != 0 && table.image->places.items[first->place - 1].line != 0;
}

bool fuzz_interpreter(const struct fuzzed_interpreter *fuzzed, struct cursor bytes)
{
	static struct runtime_frames frames;
	_cleanup_(byte_vec_done) struct byte_vec request = {}, answer = {}, copy = {};
	struct input_memory input = { { read_input }, bytes, fuzzed->runtime };
	struct address_range stack = fuzzed->stack;
	struct interpreter_facts facts;
	struct frame_evidence evidence = {
		.stack = { stack.start, cursor_slice(bytes, stack.start - INPUT_BASE, stack.end - stack.start) },
		.native_frame = fuzzed->native_frame,
		.facts = &facts,
		.symbols = fuzzed->symbols,
	};

	expect(byte_vec_append(&request, (const char *)fuzzed->symbols, sizeof(fuzzed->symbols)) == 0);
	if (ask_reader(MESSAGE_INSPECT, &input, &request, &answer) < 0)
		return false;
	memcpy(&facts, answer.items, sizeof(facts));
	make_copy(&input, &facts.recipe, fuzzed->first_words, &copy);
	evidence.copy = BYTES_OF(copy);
	frames.n = 0;
	runtimes_find_splicer(fuzzed->runtime)->list_frames(&evidence, &frames);
	return frames.n > 0 && name_frames(&input, &facts, &frames);
}
