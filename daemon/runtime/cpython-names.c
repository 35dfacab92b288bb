/* Reads the name, the file and the lines of a CPython function. This runs in the reader.
 * The code object itself is not needed, so a function that has been freed keeps its name while its strings last. */

#include "daemon/runtime/cpython.h"
#include "daemon/runtime/recipe-builder.h"
#include "daemon/runtime/utf8.h"

#define STRING_LENGTH_MAX 4096
#define TABLE_SIZE_MAX MIB

/* A file name's bytes that are not UTF-8 are kept as these surrogates, plus the byte. */
#define ESCAPED_BYTES 0xdc00

struct string {
	uint8_t bytes[STRING_LENGTH_MAX * sizeof(uint32_t)];
	size_t size, character_size;
};

/* By its name, since a program can have a copy of the library's type object at another address. */
static bool has_type(const struct process_memory *memory, const struct cpython_offsets *at, uint64_t object,
		     const char *wanted)
{
	uint64_t type = memory_read_word(memory, object + at->object_type);
	char name[8];

	assert(strlen(wanted) < sizeof(name));
	return memory->read(memory, memory_read_word(memory, type + at->type_name), name, strlen(wanted) + 1) &&
	       memcmp(name, wanted, strlen(wanted) + 1) == 0;
}

static bool read_string(const struct process_memory *memory, const struct cpython_layout *layout, uint64_t object,
			struct string *ret)
{
	const struct cpython_offsets *at = &layout->offsets;
	uint64_t length = memory_read_word(memory, object + at->str_length), data = object + at->str_ascii_data;
	uint32_t state = (uint32_t)memory_read_word(memory, object + at->str_state);
	uint32_t kind = state / MAX(layout->str_kind_bit, 1U) % 8;

	if (!has_type(memory, at, object, "str") || length > STRING_LENGTH_MAX || !(state & layout->str_compact_bit))
		return false;
	if (kind != 1 && kind != 2 && kind != 4)
		return false;
	if (!(state & layout->str_ascii_bit))
		data += layout->str_compact_extra;
	ret->character_size = kind;
	ret->size = length * kind;
	return memory->read(memory, data, ret->bytes, ret->size);
}

/* What does not fit is left out. */
static void string_to_text(const struct string *string, char text[static FUNCTION_TEXT_MAX])
{
	size_t length = 0;

	for (size_t i = 0; i < string->size && length + 4 < FUNCTION_TEXT_MAX; i += string->character_size) {
		uint32_t character = 0;

		memcpy(&character, string->bytes + i, string->character_size);
		if (character >> 8 == ESCAPED_BYTES >> 8)
			text[length++] = (char)character;
		else
			length += encode_utf8(character, text + length);
	}
	text[length] = '\0';
}

static bool read_lines(const struct process_memory *memory, const struct cpython_layout *layout,
		       const struct function_ref *function, struct line_range_vec *out)
{
	const struct cpython_offsets *at = &layout->offsets;
	uint64_t object = function->words[CPYTHON_KEPT_LINES], size = memory_read_word(memory, object + at->bytes_size);
	uint32_t first_line = (uint32_t)function->words[CPYTHON_KEPT_FIRST_LINE];
	_cleanup_free_ void *table = NULL;

	if (size > TABLE_SIZE_MAX || !has_type(memory, at, object, "bytes"))
		return false;
	table = malloc(size + 1);
	if (!table || !memory->read(memory, object + at->bytes_data, table, size))
		return false;
	if (recipe_digest(0, cursor_over(table, size)) != function->words[CPYTHON_KEPT_LINES_DIGEST])
		return false;
	return cpython_decode_lines(layout->minor, cursor_over(table, size), first_line, out) == 0;
}

bool cpython_look_up(const struct look_up_context *context, const struct function_ref *function,
		     struct function_text *ret)
{
	const struct process_memory *memory = context->memory;
	struct cpython_layout layout = cpython_layout_of(context->facts);
	struct string name, file;
	uint64_t digest;

	if (!read_string(memory, &layout, function->words[CPYTHON_KEPT_NAME], &name))
		return false;
	if (!read_string(memory, &layout, function->words[CPYTHON_KEPT_FILE], &file))
		return false;
	digest = recipe_digest(0, cursor_over(name.bytes, name.size));
	digest = recipe_digest(digest, cursor_over(file.bytes, file.size));
	if (digest != function->words[CPYTHON_KEPT_NAMES_DIGEST])
		return false;

	string_to_text(&name, ret->name);
	string_to_text(&file, ret->file);
	ret->has_lines = read_lines(memory, &layout, function, &ret->lines);
	return true;
}
