#include "daemon/runtime/v8-heap.h"

#include "daemon/runtime/utf8.h"

/* Offsets that are the same in all versions. */
#define MAP_TYPE 12

#define STRING_CONTENTS 16 /* the characters, or another string */
#define STRING_SECOND 24   /* a second string, a slice's start, or the address of external characters */

#define SCRIPT_NAME 16
#define SCRIPT_FIRST_LINE 24
#define SCOPE_N_VARIABLES 24

/* From so many on, the names of a scope's variables are in one table. */
#define SCOPE_NAMES_MAX 75

/* In a string's type. */
#define FIRST_OTHER_TYPE 128
#define IS_ONE_BYTE 8
#define IS_UNCACHED 16
#define SHAPE_MASK 7
enum {
	SHAPE_SEQUENTIAL = 0,
	SHAPE_JOINED = 1,
	SHAPE_EXTERNAL = 2,
	SHAPE_SLICE = 3,
	SHAPE_THIN = 5,
};

#define TYPES_MAX 1024
#define STRING_STEPS_MAX 64
#define NAME_LENGTH_MAX 4096
#define SOURCE_LENGTH_MAX (64 * MIB)
#define LINE_ENDS_MAX (4 * 1024 * 1024)
#define PIECE_SIZE (32 * KIB)

struct characters {
	uint64_t address, length;
	unsigned size;
};

/* The map of all maps is its own. */
static bool is_map(const struct process_memory *memory, uint64_t object)
{
	uint64_t map = v8_field(memory, object, 0);

	return v8_is_pointer(map) && v8_field(memory, map, 0) == map;
}

/* The maps of these are in the read-only space. */
static bool is_own_type(const struct v8_layout *layout, uint16_t type)
{
	return type < FIRST_OTHER_TYPE || type == layout->function_type || type == layout->script_type ||
	       type == layout->scope_type || type == layout->bytecode_type || type == layout->instructions_type;
}

uint16_t v8_type_of(struct v8_heap *heap, uint64_t object)
{
	uint64_t map = v8_field(heap->memory, object, 0);
	const uint32_t *known = index_hash_get(&heap->types, map);
	uint16_t type;

	if (known)
		return (uint16_t)*known;
	if (!v8_is_pointer(map) || !heap->memory->read(heap->memory, map - 1 + MAP_TYPE, &type, sizeof(type)))
		return UINT16_MAX;
	if (is_own_type(&heap->layout, type) && heap->types.n < TYPES_MAX && is_map(heap->memory, map))
		(void)index_hash_put(&heap->types, map, type);
	return type;
}

uint64_t v8_object_at(const struct process_memory *memory, uint64_t object, uint64_t offset)
{
	uint64_t found = v8_field(memory, object, offset), map = v8_field(memory, found, 0);

	/* The old place has been freed, so the collection has ended. */
	if (v8_is_pointer(found) && map == 0)
		return v8_field(memory, object, offset);
	return v8_is_pointer(found) && v8_is_pointer(map + 1) ? map + 1 : found;
}

/* -ENODATA for what is no string, or is still in two parts. -EAGAIN if the collector has just moved it. */
static int find_characters(struct v8_heap *heap, uint64_t string, struct characters *ret)
{
	const struct process_memory *memory = heap->memory;
	uint64_t start = 0;

	ret->length = memory_read_number(memory, string - 1 + V8_STRING_LENGTH, sizeof(int32_t));
	for (unsigned step = 0; step < STRING_STEPS_MAX; step++) {
		uint16_t type = v8_type_of(heap, string);
		unsigned shape = type & SHAPE_MASK;

		ret->size = type & IS_ONE_BYTE ? 1 : 2;
		if (type == UINT16_MAX)
			return -EAGAIN;
		if (type >= FIRST_OTHER_TYPE || (shape == SHAPE_EXTERNAL && type & IS_UNCACHED))
			return -ENODATA;
		if (shape == SHAPE_SEQUENTIAL || shape == SHAPE_EXTERNAL) {
			ret->address = shape == SHAPE_EXTERNAL ? v8_field(memory, string, STRING_SECOND)
							       : string - 1 + STRING_CONTENTS;
			ret->address += start * ret->size;
			return 0;
		}
		if (shape == SHAPE_JOINED && v8_field(memory, v8_field(memory, string, STRING_SECOND), 8) >> 32 != 0)
			return -ENODATA;
		if (shape == SHAPE_SLICE)
			start += (uint32_t)v8_smi(v8_field(memory, string, STRING_SECOND));
		string = v8_object_at(memory, string, STRING_CONTENTS);
	}
	return -ENODATA;
}

static uint32_t take_character(struct cursor *bytes, unsigned size)
{
	return size == 1 ? cursor_u8(bytes) : cursor_u16(bytes);
}

/* Appends what fits. A path is often joined from several strings. */
static bool append_string(struct v8_heap *heap, uint64_t string, unsigned *steps_left,
			  char text[static FUNCTION_TEXT_MAX])
{
	const struct process_memory *memory = heap->memory;
	uint8_t bytes[NAME_LENGTH_MAX * sizeof(uint16_t)];
	size_t length = strlen(text);
	struct characters characters;
	struct cursor rest;

	if (*steps_left == 0)
		return false;
	--*steps_left;
	if (find_characters(heap, string, &characters) < 0) {
		uint16_t type = v8_type_of(heap, string);

		return type < FIRST_OTHER_TYPE && (type & SHAPE_MASK) == SHAPE_JOINED &&
		       append_string(heap, v8_object_at(memory, string, STRING_CONTENTS), steps_left, text) &&
		       append_string(heap, v8_object_at(memory, string, STRING_SECOND), steps_left, text);
	}
	rest = cursor_over(bytes, MIN(characters.length, NAME_LENGTH_MAX) * characters.size);
	if (rest.left > 0 && !memory->read(memory, characters.address, bytes, rest.left))
		return false;
	while (rest.left > 0 && length + 4 < FUNCTION_TEXT_MAX) {
		uint32_t character = take_character(&rest, characters.size);

		if (character >> 10 == 0xd800 >> 10)
			character = 0x10000 + ((character & 0x3ff) << 10) + (cursor_u16(&rest) & 0x3ff);
		length += encode_utf8(character, text + length);
	}
	text[length] = '\0';
	return true;
}

/* The text is empty if the field has something else, or a string whose characters only its owner can find. */
static bool read_string_once(struct v8_heap *heap, uint64_t object, uint64_t offset,
			     char text[static FUNCTION_TEXT_MAX])
{
	uint64_t string = v8_object_at(heap->memory, object, offset);
	uint16_t type = v8_type_of(heap, string);

	*text = '\0';
	if (type == UINT16_MAX)
		return v8_is_smi(string);
	if (type >= FIRST_OTHER_TYPE || ((type & SHAPE_MASK) == SHAPE_EXTERNAL && type & IS_UNCACHED))
		return true;
	return append_string(heap, string, &(unsigned){ STRING_STEPS_MAX }, text);
}

/* False if the collector has been moving it. */
static bool read_string_field(struct v8_heap *heap, uint64_t object, uint64_t offset,
			      char text[static FUNCTION_TEXT_MAX])
{
	char again[FUNCTION_TEXT_MAX];

	return read_string_once(heap, object, offset, text) && read_string_once(heap, object, offset, again) &&
	       streq(text, again);
}

static bool add_line_ends(struct v8_heap *heap, struct characters source)
{
	uint8_t bytes[PIECE_SIZE];
	uint32_t position = 0, last = 0;

	while (position < source.length) {
		struct cursor rest = cursor_over(bytes, MIN((source.length - position) * source.size, sizeof(bytes)));

		if (!heap->memory->read(heap->memory, source.address + (uint64_t)position * source.size, bytes,
					rest.left))
			return false;
		for (; rest.left > 0; position++) {
			uint32_t character = take_character(&rest, source.size);
			bool ends_line =
				character == '\r' || (character == '\n' && last != '\r') || (character | 1) == 0x2029;

			last = character;
			if (ends_line &&
			    (heap->line_ends.n == LINE_ENDS_MAX || u32_vec_push(&heap->line_ends, position) < 0))
				return false;
		}
	}
	return true;
}

/* False if the collector has been moving the source. One that cannot be had for another reason has no lines. */
static bool read_lines(struct v8_heap *heap, uint64_t object, struct v8_script *script)
{
	struct characters source = {}, again = {};
	int r = find_characters(heap, v8_object_at(heap->memory, object, V8_SCRIPT_SOURCE), &source);
	bool has_stayed;

	script->has_lines = r == 0 && source.length <= SOURCE_LENGTH_MAX && add_line_ends(heap, source);
	has_stayed = r != -EAGAIN &&
		     find_characters(heap, v8_object_at(heap->memory, object, V8_SCRIPT_SOURCE), &again) == r &&
		     again.address == source.address;
	if (!has_stayed || !script->has_lines)
		heap->line_ends.n = script->first_end;
	script->n_ends = (uint32_t)heap->line_ends.n - script->first_end;
	return has_stayed;
}

static bool find_script(struct v8_heap *heap, struct v8_key key, struct v8_script *ret)
{
	const struct v8_script *known = v8_script_hash_get(&heap->scripts, key);

	if (known) {
		*ret = *known;
		return true;
	}
	ret->first_end = (uint32_t)heap->line_ends.n;
	ret->first_line = v8_smi(v8_field(heap->memory, key.script, SCRIPT_FIRST_LINE));
	if (!read_lines(heap, key.script, ret))
		return false;
	(void)v8_script_hash_put(&heap->scripts, key, *ret);
	return true;
}

uint32_t v8_line_at(const struct v8_heap *heap, const struct v8_script *script, int64_t position)
{
	uint32_t low = 0, high = script->n_ends;

	if (!script->has_lines || position < 0)
		return 0;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (heap->line_ends.items[script->first_end + middle] < position)
			low = middle + 1;
		else
			high = middle;
	}
	return (uint32_t)MAX((int64_t)low + 1 + script->first_line, 0);
}

/* After its variables, a function's scope has the function's own name and a slot, and then the name that the parser has
 * inferred from what it is assigned to. The position is the function's in its script. */
static bool read_scope(struct v8_heap *heap, uint64_t scope, char name[static FUNCTION_TEXT_MAX], int64_t *ret_position)
{
	uint64_t n = (uint32_t)v8_smi(v8_field(heap->memory, scope, SCOPE_N_VARIABLES));
	uint64_t own_name = heap->layout.scope_variables + 8 * (n + (n < SCOPE_NAMES_MAX ? n : 1));
	uint64_t position = v8_field(heap->memory, scope, heap->layout.scope_position ?: own_name + 24);

	*ret_position = v8_is_smi(position) ? v8_smi(position) : -1;
	if (!read_string_field(heap, scope, own_name, name))
		return false;
	return *name || read_string_field(heap, scope, own_name + 16, name);
}

static bool read_key(const struct v8_heap *heap, uint64_t object, struct v8_key *ret)
{
	const struct v8_layout *layout = &heap->layout;
	uint32_t number =
		(uint32_t)memory_read_number(heap->memory, object - 1 + layout->function_number, sizeof(number));

	ret->script = v8_field(heap->memory, object, layout->function_script);
	ret->numbers = pair_key((uint32_t)v8_smi(v8_field(heap->memory, ret->script, V8_SCRIPT_NUMBER)), number);
	ret->length = memory_read_number(heap->memory,
					 v8_field(heap->memory, ret->script, V8_SCRIPT_SOURCE) - 1 + V8_STRING_LENGTH,
					 sizeof(int32_t));
	return v8_is_pointer(ret->script);
}

static struct v8_key script_key(struct v8_key function)
{
	return (struct v8_key){ function.script, function.numbers >> 32, function.length };
}

/* A module is named by its URL, whose query can hold anything. So can the rest, if it is the module's very text. */
static const char *path_of_script(char *name)
{
	if (startswith(name, "data:"))
		return "data:";
	if (strstr(name, "://"))
		name[strcspn(name, "?#")] = '\0';
	return startswith(name, "file:///") ? name + strlen("file://") : name;
}

/* A function that has never run, or whose bytecode has been dropped, has its name and no scope.
 * False if the collector has been moving a part of it. */
static bool read_function(struct v8_heap *heap, uint64_t object, struct v8_key key, struct v8_function *ret)
{
	uint64_t scope = v8_object_at(heap->memory, object, heap->layout.function_name);
	char name[FUNCTION_TEXT_MAX] = "(top level)", file[FUNCTION_TEXT_MAX];
	int64_t position = -1;
	bool is_read = true;

	if ((uint32_t)key.numbers == 0)
		position = 0;
	else if (v8_type_of(heap, scope) == heap->layout.scope_type)
		is_read = read_scope(heap, scope, name, &position);
	else
		is_read = read_string_field(heap, object, heap->layout.function_name, name);
	if (!is_read || scope != v8_object_at(heap->memory, object, heap->layout.function_name) ||
	    !find_script(heap, script_key(key), &ret->script) ||
	    !read_string_field(heap, key.script, SCRIPT_NAME, file))
		return false;
	ret->key = key;
	ret->line = v8_line_at(heap, &ret->script, position);
	if (!*name)
		snprintf(name, sizeof(name), ret->line != 0 ? "(anonymous:%u)" : "(anonymous)", ret->line);
	ret->texts = function_texts_add(&heap->texts, name, path_of_script(file));
	return ret->texts != NO_FUNCTION;
}

static bool has_types(struct v8_heap *heap, uint64_t object, struct v8_key key)
{
	return v8_type_of(heap, object) == heap->layout.function_type &&
	       v8_type_of(heap, key.script) == heap->layout.script_type;
}

static bool is_alive(struct v8_heap *heap, uint64_t object, struct v8_key key)
{
	struct v8_identity identity = { object, key.script, (uint32_t)key.numbers };

	return has_types(heap, object, key) && v8_is_alive(heap->memory, &heap->roots, identity);
}

bool v8_function_is_alive(struct v8_heap *heap, uint64_t object)
{
	struct v8_key key;

	return read_key(heap, object, &key) && is_alive(heap, object, key);
}

bool v8_find_function(struct v8_heap *heap, uint64_t object, struct v8_function *ret)
{
	const struct v8_function *known;
	struct v8_key key, again;
	bool is_read = false;

	if (!read_key(heap, object, &key))
		return false;
	known = v8_function_hash_get(&heap->functions, key);
	if (known) {
		*ret = *known;
		return true;
	}
	if (!is_alive(heap, object, key))
		return false;
	/* A function that is not sampled again is not asked for again, so a move gets a second try. */
	for (int attempt = 0; attempt < 2 && !is_read; attempt++)
		is_read = read_function(heap, object, key, ret);
	if (!is_read || !read_key(heap, object, &again) || memcmp(&key, &again, sizeof(key)) != 0 ||
	    !is_alive(heap, object, key)) {
		/* It may have been read just now too. */
		v8_script_hash_remove(&heap->scripts, script_key(key));
		return false;
	}
	(void)v8_function_hash_put(&heap->functions, key, *ret);
	return true;
}

static void *heap_new(const struct interpreter_facts *facts)
{
	struct v8_heap *heap = calloc(1, sizeof(*heap));

	if (heap)
		heap->layout = v8_layout_of(facts);
	return heap;
}

static void heap_free(void *state)
{
	struct v8_heap *heap = state;

	function_texts_done(&heap->texts);
	v8_script_hash_done(&heap->scripts);
	v8_function_hash_done(&heap->functions);
	u32_vec_done(&heap->line_ends);
	index_hash_done(&heap->types);
	v8_code_hint_hash_done(&heap->code_hints);
	v8_inlining_hash_done(&heap->inlinings);
	index_hash_done(&heap->roots.positions);
	free(heap);
}

static size_t heap_bytes(const void *state)
{
	const struct v8_heap *heap = state;

	/* It has no room for the lines of another script. */
	if (heap->line_ends.n > LINE_ENDS_MAX / 2)
		return SIZE_MAX;
	return function_texts_bytes(&heap->texts) + v8_script_hash_bytes(&heap->scripts) +
	       v8_function_hash_bytes(&heap->functions) + heap->line_ends.n * sizeof(uint32_t) +
	       index_hash_bytes(&heap->roots.positions) + v8_code_hint_hash_bytes(&heap->code_hints) +
	       v8_inlining_hash_bytes(&heap->inlinings);
}

const struct state_kind v8_heap_kind = { .create = heap_new, .destroy = heap_free, .bytes = heap_bytes };
