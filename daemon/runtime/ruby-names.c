/* Reads the name, the file and the lines of a Ruby method or block. This runs in the reader. */

#include "daemon/runtime/recipe-builder.h"
#include "daemon/runtime/ruby.h"

#define SHAPE_DEPTH_MAX 1024
#define INSTRUCTIONS_MAX (1024 * 1024)

/* The index of lines says for each instruction how many entries begin up to there. For the first ones it has those
 * numbers, 9 of 7 bits in a word. For the rest it has blocks of bits, each after two words that speed up a search. */
#define DIRECT_INSTRUCTIONS 54
#define DIRECT_PER_WORD 9
#define DIRECT_BITS 7
#define BLOCK_INSTRUCTIONS 512
#define BLOCK_HEAD_WORDS 2
#define BLOCK_WORDS (BLOCK_HEAD_WORDS + BLOCK_INSTRUCTIONS / 64)

#define WORD sizeof(uint64_t)

bool ruby_read_string(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t object,
		      struct ruby_string *ret)
{
	uint64_t flags = memory_read_word(memory, object), data = object + layout->string_embedded;

	if ((flags & RUBY_TYPE_MASK) != RUBY_TYPE_STRING)
		return false;
	if (flags & RUBY_STRING_IS_APART)
		data = memory_read_word(memory, object + layout->string_pointer);
	if ((flags & RUBY_STRING_IS_APART) || layout->embedded_length_bits == 0)
		ret->length = memory_read_word(memory, object + layout->string_length);
	else
		ret->length =
			flags >> layout->embedded_length_shift % 64 & ((1U << layout->embedded_length_bits % 32) - 1);
	if (ret->length > RUBY_STRING_MAX || !memory->read(memory, data, ret->text, ret->length))
		return false;
	ret->text[ret->length] = '\0';
	return true;
}

/* A shape never changes, and is its parent with one more step. */
uint32_t ruby_first_key(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t flags)
{
	uint64_t shape = layout->shapes + (flags >> 32) * layout->shape_size;
	uint32_t key = 0;

	for (int depth = 0; depth < SHAPE_DEPTH_MAX; depth++) {
		if (memory_read_number(memory, shape + layout->shape_n_variables, sizeof(uint32_t)) == 0)
			return key;
		key = (uint32_t)memory_read_word(memory, shape + layout->shape_key);
		shape = layout->shapes +
			memory_read_number(memory, shape + layout->shape_parent, sizeof(uint32_t)) * layout->shape_size;
	}
	return 0;
}

static uint64_t digest_of(uint64_t digest, const struct ruby_string *string)
{
	return recipe_digest(digest, cursor_over(string->text, string->length));
}

/* It is empty if the class has no name. False if that is not proved. */
static bool read_class_name(const struct process_memory *memory, const struct ruby_layout *layout, const uint64_t *ref,
			    struct ruby_string *ret)
{
	ret->text[0] = '\0';
	if (ref[RUBY_REF_CLASS_DIGEST] == 0)
		return true;
	if (layout->class_style == RUBY_CLASS_SHAPE &&
	    ruby_first_key(memory, layout, ref[RUBY_REF_CLASS_FLAGS]) != layout->name_key)
		return true;
	if (!ruby_read_string(memory, layout, ref[RUBY_REF_CLASS_NAME], ret) ||
	    (digest_of(0, ret) << 1 | 1) != (ref[RUBY_REF_CLASS_DIGEST] | 1))
		return false;
	/* It has only been printed, with its address. */
	if (ret->text[0] == '#')
		ret->text[0] = '\0';
	return true;
}

/* As Ruby's own backtraces do from 3.4: "block in Cart#total", and "Cart.open" for a singleton class. */
static void qualify(const char *label, const char *class, bool is_singleton, char ret[static FUNCTION_TEXT_MAX])
{
	const int part = FUNCTION_TEXT_MAX / 3 - 1;
	const char *method = strrchr(label, ' ') ? strrchr(label, ' ') + 1 : label;

	if (!*class || (*method == '<' && strchr(method, '>') && !streq(method, "<=>")))
		snprintf(ret, FUNCTION_TEXT_MAX, "%.*s", 2 * part, label);
	else
		snprintf(ret, FUNCTION_TEXT_MAX, "%.*s%.*s%c%.*s", MIN((int)(method - label), part), label, part, class,
			 is_singleton ? '.' : '#', part, method);
}

static size_t count_index_words(uint32_t n_instructions)
{
	if (n_instructions < DIRECT_INSTRUCTIONS)
		return (n_instructions + DIRECT_PER_WORD - 1) / DIRECT_PER_WORD;
	return DIRECT_INSTRUCTIONS / DIRECT_PER_WORD +
	       (size_t)(n_instructions - DIRECT_INSTRUCTIONS + BLOCK_INSTRUCTIONS - 1) / BLOCK_INSTRUCTIONS *
		       BLOCK_WORDS;
}

/* `before` is the number for the instruction before. */
static uint32_t count_entries_up_to(const uint64_t *index, uint32_t instruction, uint32_t before)
{
	size_t word = DIRECT_INSTRUCTIONS / DIRECT_PER_WORD + BLOCK_HEAD_WORDS;

	if (instruction < DIRECT_INSTRUCTIONS)
		return index[instruction / DIRECT_PER_WORD] >> instruction % DIRECT_PER_WORD * DIRECT_BITS &
		       ((1 << DIRECT_BITS) - 1);
	instruction -= DIRECT_INSTRUCTIONS;
	word += (size_t)instruction / BLOCK_INSTRUCTIONS * BLOCK_WORDS + instruction % BLOCK_INSTRUCTIONS / 64;
	return before + (index[word] >> instruction % 64 & 1);
}

/* Between two lines there is a position that has none. */
static bool add_line(struct line_range_vec *out, uint32_t instruction, uint32_t line)
{
	struct line_range range = { RUBY_POSITIONS * (instruction + 1), line };

	if (out->n > 0 && VEC_LAST(out).line == line) {
		VEC_LAST(out) = range;
		return true;
	}
	if (out->n + 2 > LINE_RANGES_MAX || line_range_vec_reserve(out, 2) < 0)
		return false;
	if (out->n > 0)
		line_range_vec_push(out, (struct line_range){ VEC_LAST(out).end--, 0 });
	line_range_vec_push(out, range);
	return true;
}

static bool decode_lines(struct cursor entries, uint32_t entry_size, const uint64_t *index, uint32_t n_instructions,
			 struct line_range_vec *out)
{
	uint32_t n_entries = 0;

	for (uint32_t i = 0; i < n_instructions; i++) {
		struct cursor entry;
		int32_t line;

		n_entries = entries.left == entry_size ? 1 : count_entries_up_to(index, i, n_entries);
		entry = cursor_slice(entries, (uint64_t)(n_entries - 1) * entry_size, entry_size);
		line = MAX((int32_t)cursor_u32(&entry), 0);
		if (!add_line(out, i, (uint32_t)line))
			return false;
	}
	return true;
}

static bool read_lines(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t body,
		       uint64_t digest, struct line_range_vec *out)
{
	uint32_t n_instructions = (uint32_t)memory_read_number(memory, body + layout->body_size, sizeof(uint32_t));
	uint32_t n_entries = (uint32_t)memory_read_number(memory, body + layout->body_n_lines, sizeof(uint32_t));
	size_t size = (size_t)n_entries * layout->line_entry_size, n_words = count_index_words(n_instructions);
	_cleanup_free_ uint64_t *index = NULL;
	_cleanup_free_ void *entries = NULL;

	if (n_instructions > INSTRUCTIONS_MAX || n_entries > n_instructions || size == 0 || size > 16 * MIB)
		return false;
	entries = malloc(size);
	index = calloc(n_words, WORD);
	if (!entries || !index ||
	    !memory->read(memory, memory_read_word(memory, body + layout->body_lines), entries, size))
		return false;
	if (n_entries > 1 &&
	    !memory->read(memory, memory_read_word(memory, body + layout->body_line_index), index, n_words * WORD))
		return false;
	return recipe_digest(0, cursor_over(entries, size)) == digest &&
	       decode_lines(cursor_over(entries, size), layout->line_entry_size, index, n_instructions, out);
}

/* 0 unless the iseq is still one. Its body and its tables are freed with it, and not before. */
static uint64_t body_of(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t iseq)
{
	if ((memory_read_word(memory, iseq) & RUBY_INTERNAL_TYPE_MASK) != RUBY_TYPE_ISEQ)
		return 0;
	return memory_read_word(memory, iseq + layout->iseq_body);
}

bool ruby_look_up(const struct look_up_context *context, const struct function_ref *function, struct function_text *ret)
{
	const struct process_memory *memory = context->memory;
	struct ruby_layout layout = ruby_layout_of(context->facts);
	const uint64_t *ref = function->words;
	uint64_t body = body_of(memory, &layout, ref[RUBY_REF_ISEQ]), path_object;
	struct ruby_string label, path, class;

	if (body == 0)
		return false;
	path_object = memory_read_word(memory, body + layout.body_path);
	if ((memory_read_word(memory, path_object) & RUBY_TYPE_MASK) == RUBY_TYPE_ARRAY)
		path_object = memory_read_word(memory, path_object + layout.array_embedded);
	if (!ruby_read_string(memory, &layout, memory_read_word(memory, body + layout.body_label), &label) ||
	    !ruby_read_string(memory, &layout, path_object, &path) ||
	    digest_of(digest_of(0, &label), &path) != ref[RUBY_REF_NAMES_DIGEST] ||
	    !read_class_name(memory, &layout, ref, &class))
		return false;

	qualify(label.text, class.text, ref[RUBY_REF_CLASS_DIGEST] & 1, ret->name);
	snprintf(ret->file, sizeof(ret->file), "%.*s", FUNCTION_TEXT_MAX - 1, path.text);
	ret->has_lines = read_lines(memory, &layout, body, ref[RUBY_REF_LINES_DIGEST], &ret->lines) &&
			 body_of(memory, &layout, ref[RUBY_REF_ISEQ]) == body;
	return true;
}
