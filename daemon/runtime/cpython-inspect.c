/* Finds a CPython's layout and its threads' states, and writes its recipe. This runs in the reader. */

#include "daemon/runtime/cpython.h"
#include "daemon/runtime/thread-slot.h"

#define PUBLISHED_COOKIE "xdebugpy"

/* Layouts are settled from the first release candidate on. */
#define RELEASE_LEVEL_MIN 0xc

#define OFFSET_MAX (1024 * 1024)

/* The lists may be cyclic. Nearly always, the first thread will do. */
#define THREADS_TRIED_MAX 32

/* As PY_VERSION_HEX. The older versions are told apart by the functions that they have brought. */
static uint64_t read_version(const struct process_memory *memory, const struct runtime_symbol *symbols)
{
	if (symbols[CPYTHON_VERSION].address != 0)
		return memory_read_word(memory, symbols[CPYTHON_VERSION].address);
	if (symbols[CPYTHON_SINCE_3_10].address != 0)
		return 0x030a00f0;
	return symbols[CPYTHON_SINCE_3_9].address != 0 ? 0x030900f0 : 0;
}

static bool is_published_layout(const struct process_memory *memory, uint64_t runtime, uint64_t version,
				const struct cpython_layout *layout)
{
	char cookie[sizeof(PUBLISHED_COOKIE)] = "";

	if (!memory->read(memory, runtime, cookie, sizeof(cookie) - 1) || !streq(cookie, PUBLISHED_COOKIE))
		return false;
	return memory_read_word(memory, runtime + layout->published_version) == version &&
	       memory_read_word(memory, runtime + layout->published_free_threaded) == layout->is_free_threaded;
}

static bool look_up_offsets(const struct process_memory *memory, uint64_t runtime, struct cpython_offsets *offsets)
{
	uint32_t all[sizeof(*offsets) / sizeof(uint32_t)];

	memcpy(all, offsets, sizeof(all));
	ARRAY_FOREACH(offset, all) {
		uint64_t published;

		/* The cookie is at 0, so this version has no such field. */
		if (*offset == 0)
			continue;
		if (!memory->read(memory, runtime + *offset, &published, sizeof(published)) || published > OFFSET_MAX)
			return false;
		*offset = (uint32_t)published;
	}
	memcpy(offsets, all, sizeof(all));
	return true;
}

static bool find_layout(const struct process_memory *memory, uint64_t runtime, uint64_t version,
			struct cpython_layout *ret)
{
	if (runtime == 0 || version >> 24 != 3 || (version >> 4 & 0xf) < RELEASE_LEVEL_MIN)
		return false;
	for (const struct cpython_layout *layout = cpython_layouts; layout->minor != 0; layout++) {
		if (layout->minor != (version >> 16 & 0xff))
			continue;
		*ret = *layout;
		if (layout->published_version == 0)
			return true;
		if (is_published_layout(memory, runtime, version, layout))
			return look_up_offsets(memory, runtime, &ret->offsets);
	}
	return false;
}

/* Any thread that runs Python shows where all of them keep their states. */
static bool add_thread_reads(const struct process_memory *memory, uint64_t runtime, struct cpython_layout *layout,
			     struct recipe_builder *builder)
{
	const struct cpython_offsets *at = &layout->offsets;
	uint64_t interpreter = memory_read_word(memory, runtime + at->runtime_interpreters);
	unsigned n_tried = 0;

	for (; interpreter != 0 && n_tried < THREADS_TRIED_MAX; n_tried++) {
		uint64_t thread = memory_read_word(memory, interpreter + at->interpreter_threads);

		for (; thread != 0 && n_tried < THREADS_TRIED_MAX; n_tried++) {
			struct known_thread known;

			if (thread_from_id(memory, memory_read_word(memory, thread + at->thread_id), &known) &&
			    thread_slot_add_reads(memory, known, thread, builder, CPYTHON_WORD_THREAD)) {
				layout->thread_pointer_distance = (uint32_t)(known.pointer - known.id);
				return true;
			}
			thread = memory_read_word(memory, thread + at->thread_next);
		}
		interpreter = memory_read_word(memory, interpreter + at->interpreter_next);
	}
	return false;
}

static void add_first_reads(const struct cpython_layout *layout, struct recipe_builder *builder)
{
	const struct cpython_offsets *at = &layout->offsets;

	recipe_add_first_read(builder, field_read(CPYTHON_WORD_THREAD, at->thread_id, CPYTHON_WORD_THREAD_ID));
	if (layout->cframe_previous == 0) {
		recipe_add_first_read(builder, field_read(CPYTHON_WORD_THREAD, at->thread_frame, WORD_FRAME));
		return;
	}
	recipe_add_first_read(builder, field_read(CPYTHON_WORD_THREAD, at->thread_frame, CPYTHON_WORD_CFRAME));
	recipe_add_first_read(builder, field_read(CPYTHON_WORD_CFRAME, layout->cframe_frame, WORD_FRAME));
}

/* The characters follow the header: 1, 2 or 4 bytes each, by the string's kind. */
static void add_string_digest(const struct cpython_layout *layout, uint8_t string, uint8_t digest,
			      struct recipe_builder *builder)
{
	const struct cpython_offsets *at = &layout->offsets;
	const uint32_t fields[] = { at->str_length, at->str_state };
	struct recipe_span header = recipe_add_span(builder, (struct recipe_read){ .from = string }, fields, 2);
	struct recipe_read read = digest_read(string, at->str_ascii_data, span_word(header, at->str_length), digest);

	read.when = (struct recipe_condition){
		.word = span_word(header, at->str_state),
		.shift = field_shift(at->str_state),
		.mask = 7 * layout->str_kind_bit | layout->str_compact_bit | layout->str_ascii_bit,
		.value = layout->str_kind_bit | layout->str_compact_bit | layout->str_ascii_bit,
	};
	recipe_add_frame_read(builder, read);
	read.offset += (int32_t)layout->str_compact_extra;
	for (read.digest_unit = 1; read.digest_unit <= 4; read.digest_unit *= 2) {
		read.when.value = layout->str_kind_bit * read.digest_unit | layout->str_compact_bit;
		recipe_add_frame_read(builder, read);
	}
}

static void add_bytes_digest(const struct cpython_offsets *at, uint8_t bytes, uint8_t digest,
			     struct recipe_builder *builder)
{
	uint8_t size = recipe_new_word(builder);

	recipe_add_frame_read(builder, field_read(bytes, at->bytes_size, size));
	recipe_add_frame_read(builder, digest_read(bytes, at->bytes_data, size, digest));
}

/* Returns the word that has the address of the thread's own copy of the bytecode. */
static uint8_t add_bytecode_copy(const struct cpython_layout *layout, struct recipe_read code,
				 struct recipe_builder *builder)
{
	const uint32_t *field = &layout->offsets.code_copies;
	uint8_t copies = span_word(recipe_add_span(builder, code, field, 1), *field);
	struct recipe_read index = field_read(WORD_FRAME, layout->offsets.frame_copy_index, recipe_new_word(builder));
	struct recipe_read entry = field_read(copies, layout->copies_entries, recipe_new_word(builder));

	index.size = sizeof(int32_t);
	entry.index = index.to;
	recipe_add_frame_read(builder, index);
	recipe_add_frame_read(builder, entry);
	return entry.to;
}

/* `code` is a read of the frame's code object that has yet to say which fields. */
static void add_code_reads(const struct cpython_layout *layout, struct recipe_read code, struct recipe_builder *builder)
{
	const struct cpython_offsets *at = &layout->offsets;
	const uint32_t fields[] = { at->code_name, at->code_file, at->code_lines, at->code_first_line };
	struct recipe_span span = recipe_add_span(builder, code, fields, ARRAY_SIZE(fields));
	uint8_t *kept = builder->recipe.kept;

	kept[CPYTHON_KEPT_NAME] = span_word(span, at->code_name);
	kept[CPYTHON_KEPT_FILE] = span_word(span, at->code_file);
	kept[CPYTHON_KEPT_LINES] = span_word(span, at->code_lines);
	kept[CPYTHON_KEPT_FIRST_LINE] = span_word(span, at->code_first_line);
	kept[CPYTHON_KEPT_NAMES_DIGEST] = recipe_new_word(builder);
	kept[CPYTHON_KEPT_LINES_DIGEST] = recipe_new_word(builder);
	kept[CPYTHON_KEPT_BYTECODE] = code.from;

	add_string_digest(layout, kept[CPYTHON_KEPT_NAME], kept[CPYTHON_KEPT_NAMES_DIGEST], builder);
	add_string_digest(layout, kept[CPYTHON_KEPT_FILE], kept[CPYTHON_KEPT_NAMES_DIGEST], builder);
	add_bytes_digest(at, kept[CPYTHON_KEPT_LINES], kept[CPYTHON_KEPT_LINES_DIGEST], builder);
	if (at->code_copies != 0)
		kept[CPYTHON_KEPT_BYTECODE] = add_bytecode_copy(layout, code, builder);
}

static void add_frame_reads(const struct cpython_layout *layout, struct recipe_builder *builder)
{
	const struct cpython_offsets *at = &layout->offsets;
	const uint32_t fields[] = { at->frame_previous, at->frame_code, at->frame_instruction, at->frame_entry };
	bool has_entries = layout->entry_value != 0;
	struct recipe_span span = recipe_add_span(builder, (struct recipe_read){ .from = WORD_FRAME }, fields,
						  ARRAY_SIZE(fields) - !has_entries);
	struct recipe_read code = { .from = span_word(span, at->frame_code), .tag_mask = CPYTHON_TAG_MASK };
	struct recipe *recipe = &builder->recipe;

	recipe->link = span_word(span, at->frame_previous);
	recipe->n_kept = CPYTHON_N_KEPT;
	recipe->kept[CPYTHON_KEPT_FRAME] = WORD_FRAME;
	recipe->kept[CPYTHON_KEPT_INSTRUCTION] = span_word(span, at->frame_instruction);
	if (has_entries)
		recipe->kept[CPYTHON_KEPT_ENTRY] = span_word(span, at->frame_entry);

	/* An entry frame of no function may lack a code object, and each read that fails costs a fault. */
	if (layout->minor >= 12)
		code.when = (struct recipe_condition){
			.word = recipe->kept[CPYTHON_KEPT_ENTRY],
			.shift = field_shift(at->frame_entry),
			.mask = UINT8_MAX,
			.value = layout->entry_value,
			.is_negated = true,
		};
	add_code_reads(layout, code, builder);
}

int cpython_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
		    struct interpreter_facts *ret)
{
	uint64_t runtime = symbols[CPYTHON_RUNTIME].address, version = read_version(memory, symbols);
	struct recipe_builder builder;
	struct cpython_layout layout;

	if (symbols[CPYTHON_VERSION].address != 0 && version == 0)
		return -EIO;
	if (version == 0)
		STRING_SET(ret->version, "Python before 3.9");
	else
		snprintf(ret->version, sizeof(ret->version), "Python %u.%u", (uint8_t)(version >> 24),
			 (uint8_t)(version >> 16));
	if (!find_layout(memory, runtime, version, &layout))
		return -EPROTONOSUPPORT;

	recipe_builder_init(&builder);
	if (!add_thread_reads(memory, runtime, &layout, &builder))
		return -EAGAIN;
	add_first_reads(&layout, &builder);
	add_frame_reads(&layout, &builder);
	if (builder.failed)
		return -EPROTONOSUPPORT;
	ret->recipe = builder.recipe;
	memcpy(ret->details, &layout, sizeof(layout));
	return 0;
}
