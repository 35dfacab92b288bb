/* Looks up V8's functions, with the lines of their bytecode or what is inlined at an instruction. This runs in the
 * reader. */

#include "daemon/runtime/v8-heap.h"

#define INSTRUCTIONS_CODE 8
#define WRAPPER_FUNCTION 8
#define DEOPT_N_INLINED 1

/* call *N(%r13). When V8 gives up code that is in a call, it has that return to such an instruction at its end. */
#define DEOPT_EXIT "\x41\xff\x55"

#define TABLE_SIZE_MAX MIB
#define INLINED_MAX 32

/* Code comes and goes, so beyond this many the hints, or the inlinings, are all forgotten. */
#define REMEMBERED_MAX 12000

/* An object of machine code is looked for in pieces that double, up to so far before an instruction. */
#define FIRST_PIECE_SIZE (4 * KIB)
#define CODE_SIZE_MAX (512 * KIB)
#define CODE_ALIGNMENT 16

/* All maps of V8's own types lie this close together, in its read-only space. */
#define MAPS_DISTANCE_MAX (512 * KIB)

/* Where an inlined function is called. */
struct inlining {
	uint64_t position;
	int32_t literal; /* that is the function; negative if it is the optimized one itself */
};

struct position_table {
	struct byte_vec bytes;
	struct cursor rest;
	bool has_flags;

	int64_t offset; /* in the code, from which on it has that position */
	uint64_t position;
};

/* A position has its offset in the script, and which inlining it is in. Each is one less, and so can be -1. */
static int64_t position_offset(uint64_t position)
{
	return (int64_t)(position >> 1 & 0x3fffffff) - 1;
}

static int64_t position_inlining(uint64_t position)
{
	return (int64_t)(position >> 31 & 0xffff) - 1;
}

static void position_table_done(struct position_table *table)
{
	byte_vec_done(&table->bytes);
}

/* The field may have no table, since V8 makes those of bytecode on demand. That reads as an empty one.
 * So does one that the collector has been moving, for which this returns false. */
static bool read_position_table(const struct v8_heap *heap, uint64_t object, uint64_t field, struct position_table *ret)
{
	const struct process_memory *memory = heap->memory;
	uint64_t array = v8_object_at(memory, object, field), length = v8_field(memory, array, V8_ARRAY_LENGTH);
	size_t size = v8_is_smi(length) ? (uint32_t)v8_smi(length) : 0;
	bool is_read;

	*ret = (struct position_table){ .has_flags = heap->layout.has_position_flags, .offset = -1 };
	is_read = size > 0 && size <= TABLE_SIZE_MAX && byte_vec_reserve(&ret->bytes, size) >= 0 &&
		  memory->read(memory, array - 1 + V8_ARRAY_ITEMS, ret->bytes.items, size);
	if (array != v8_object_at(memory, object, field))
		return false;
	if (is_read)
		ret->rest = cursor_over(ret->bytes.items, size);
	return true;
}

/* Each entry has the differences from the one before. The lowest bits of the first say what a debugger may do there. */
static bool next_position(struct position_table *table)
{
	uint64_t step, change;

	if (table->rest.left == 0)
		return false;
	step = cursor_uleb(&table->rest) >> (table->has_flags ? 2 : 1);
	change = cursor_uleb(&table->rest);
	table->offset += (uint32_t)step;
	table->position += change >> 1 ^ -(change & 1);
	return !table->rest.failed;
}

/* What has no position of its own is on the line where the function begins. */
static int read_bytecode_lines(struct v8_heap *heap, uint64_t object, const struct v8_function *function,
			       struct line_range_vec *lines)
{
	_cleanup_(position_table_done) struct position_table table = {};
	uint64_t data = v8_object_at(heap->memory, object, V8_FUNCTION_DATA);
	uint32_t line = function->line;

	if (v8_type_of(heap, data) == heap->layout.bytecode_type &&
	    !read_position_table(heap, data, heap->layout.bytecode_positions, &table))
		return -EAGAIN;
	if (data != v8_object_at(heap->memory, object, V8_FUNCTION_DATA))
		return -EAGAIN;
	while (lines->n < LINE_RANGES_MAX - 2 && next_position(&table) && table.offset < INT32_MAX) {
		if (table.offset > 0 &&
		    line_range_vec_push(lines, (struct line_range){ (uint32_t)table.offset, line }) < 0)
			return -ENOMEM;
		line = v8_line_at(heap, &function->script, position_offset(table.position));
	}
	if (line_range_vec_push(lines, (struct line_range){ INT32_MAX, line }) < 0)
		return -ENOMEM;
	return line_range_vec_push(lines, (struct line_range){ UINT32_MAX, function->line });
}

/* Returns the object that has the instruction, or 0. Each begins with a pointer to its map. */
static uint64_t find_instructions(struct v8_heap *heap, uint64_t pc, uint64_t some_map)
{
	const struct process_memory *memory = heap->memory;
	uint64_t end = pc - pc % CODE_ALIGNMENT, words[32 * KIB / sizeof(uint64_t)];

	for (uint64_t size = FIRST_PIECE_SIZE; pc - end < CODE_SIZE_MAX; size = MIN(2 * size, sizeof(words))) {
		/* Each piece but the first is whole pages, since V8 keeps a guard page before its code. */
		uint64_t start = (end - 1) / size * size;

		while (!memory->read(memory, start, words, end - start)) {
			start += FIRST_PIECE_SIZE;
			if (start >= end)
				return 0;
		}
		for (uint64_t object = end - CODE_ALIGNMENT; object + CODE_ALIGNMENT > start;
		     object -= CODE_ALIGNMENT) {
			uint64_t map = words[(object - start) / sizeof(uint64_t)];

			if (v8_is_pointer(map) && map - some_map + MAPS_DISTANCE_MAX < 2 * MAPS_DISTANCE_MAX &&
			    v8_type_of(heap, object + 1) == heap->layout.instructions_type)
				return object + 1;
		}
		end = start;
	}
	return 0;
}

struct optimized_code {
	uint64_t code, deopt_data;
	int64_t offset;  /* of the instruction */
	uint64_t digest; /* of those two addresses, the function's and its positions */
};

static bool is_after_call(const uint64_t *ref)
{
	return ref[V8_REF_MORE] & 1;
}

/* False unless that object of machine code has the instruction. */
static bool enter_code(const struct v8_heap *heap, const uint64_t *ref, uint64_t instructions,
		       struct optimized_code *ret)
{
	const struct v8_layout *layout = &heap->layout;
	uint64_t offset = ref[V8_REF_PC] - (instructions - 1 + layout->instructions_start);

	ret->code = instructions;
	if (layout->instructions_type != layout->code_type)
		ret->code = v8_field(heap->memory, instructions, INSTRUCTIONS_CODE);
	/* A return address may be the first of the next line. */
	ret->offset = (int64_t)offset - is_after_call(ref);
	return v8_is_pointer(ret->code) &&
	       offset <= memory_read_number(heap->memory, ret->code - 1 + layout->code_size, sizeof(int32_t));
}

/* An object that has gone has lost its map before its room is used again. */
static bool find_code_object(struct v8_heap *heap, const uint64_t *ref, struct optimized_code *ret)
{
	struct v8_code_hint key = { ref[V8_REF_FUNCTION], ref[V8_REF_PC] / V8_HINT_SPAN };
	const uint64_t *hint = v8_code_hint_hash_get(&heap->code_hints, key);
	uint64_t instructions;

	if (hint && v8_type_of(heap, *hint) == heap->layout.instructions_type && enter_code(heap, ref, *hint, ret))
		return true;
	instructions = find_instructions(heap, ref[V8_REF_PC], v8_field(heap->memory, ref[V8_REF_FUNCTION], 0));
	if (heap->code_hints.n == REMEMBERED_MAX)
		v8_code_hint_hash_done(&heap->code_hints);
	(void)v8_code_hint_hash_put(&heap->code_hints, key, instructions);
	return enter_code(heap, ref, instructions, ret);
}

/* The deoptimization data is 0 unless it is optimized code of this very function. */
static bool find_code(struct v8_heap *heap, const uint64_t *ref, struct optimized_code *ret)
{
	const struct process_memory *memory = heap->memory;
	const struct v8_layout *layout = &heap->layout;
	uint64_t function;

	if (!find_code_object(heap, ref, ret))
		return false;
	ret->deopt_data = v8_field(memory, ret->code, layout->code_deopt_data);
	function = v8_item(memory, ret->deopt_data, layout->deopt_function);
	if (layout->wraps_function)
		function = v8_field(memory, function, WRAPPER_FUNCTION);
	if (function != ref[V8_REF_FUNCTION])
		ret->deopt_data = 0;
	return true;
}

static const char *name_of(const struct v8_heap *heap, const struct v8_function *function)
{
	return heap->texts.texts.items + heap->texts.functions.items[function->texts].start;
}

static uint32_t line_of(const struct v8_heap *heap, const struct v8_function *function, uint64_t position)
{
	return v8_line_at(heap, &function->script, position_offset(position)) ?: function->line;
}

struct inlined_call {
	struct v8_inlining_key key;
	struct v8_inlining inlining;
	uint32_t line;
};

static bool read_inlining(struct v8_heap *heap, const struct optimized_code *code, const struct v8_function *own,
			  uint64_t number, struct v8_inlining *ret)
{
	const struct process_memory *memory = heap->memory;
	uint64_t inlinings = v8_item(memory, code->deopt_data, heap->layout.deopt_inlinings);
	uint64_t literals = v8_item(memory, code->deopt_data, heap->layout.deopt_literals);
	struct inlining inlining;

	if (!memory->read(memory, inlinings - 1 + V8_ARRAY_ITEMS + number * sizeof(inlining), &inlining,
			  sizeof(inlining)))
		return false;
	*ret = (struct v8_inlining){ *own, inlining.position };
	return inlining.literal < 0 ||
	       v8_find_function(heap, v8_item(memory, literals, (uint64_t)inlining.literal), &ret->function);
}

/* Gives them innermost first, and turns the position into that in the optimized function. Returns their number, or -1.
 */
static int find_inlined(struct v8_heap *heap, const struct optimized_code *code, const struct v8_function *own,
			uint64_t *position, struct inlined_call ret[static INLINED_MAX])
{
	int n = 0;

	for (; position_inlining(*position) >= 0; n++) {
		struct v8_inlining_key key = { code->digest, (uint64_t)position_inlining(*position) };
		const struct v8_inlining *known = v8_inlining_hash_get(&heap->inlinings, key);

		if (n == INLINED_MAX)
			return -1;
		ret[n].key = key;
		if (known)
			ret[n].inlining = *known;
		else if (!read_inlining(heap, code, own, key.number, &ret[n].inlining))
			return -1;
		ret[n].line = line_of(heap, &ret[n].inlining.function, *position);
		*position = ret[n].inlining.position;
	}
	return n;
}

/* Only once they are proved. */
static void remember_inlined(struct v8_heap *heap, const struct inlined_call *calls, int n)
{
	if (heap->inlinings.n >= REMEMBERED_MAX)
		v8_inlining_hash_done(&heap->inlinings);
	for (int i = 0; i < n; i++)
		(void)v8_inlining_hash_put(&heap->inlinings, calls[i].key, calls[i].inlining);
}

static bool has_proof(const struct process_memory *memory, const uint64_t *ref)
{
	uint8_t bytes[V8_PROOF_SIZE];

	return memory->read(memory, ref[V8_REF_PC] - V8_PROOF_SIZE / 2, bytes, sizeof(bytes)) &&
	       memcmp(bytes, &ref[V8_REF_PROOF], sizeof(bytes)) == 0;
}

/* As find_inlined(), for the reference's instruction. */
static int find_calls(struct v8_heap *heap, const uint64_t *ref, const struct v8_function *function,
		      uint64_t *ret_position, struct inlined_call ret[static INLINED_MAX])
{
	_cleanup_(position_table_done) struct position_table table = {};
	const struct process_memory *memory = heap->memory;
	struct optimized_code code;
	int n = 0;

	if (!find_code(heap, ref, &code))
		return -1;
	if (code.deopt_data != 0 &&
	    (!is_after_call(ref) || memcmp(&ref[V8_REF_PROOF + 1], DEOPT_EXIT, strlen(DEOPT_EXIT)) != 0))
		(void)read_position_table(heap, code.code, heap->layout.code_positions, &table);
	if (table.rest.left > 0) {
		uint64_t way[] = { code.code, code.deopt_data, ref[V8_REF_FUNCTION], ref[V8_REF_NUMBERS] };

		code.digest = digest_extend(digest_of(way, sizeof(way)), table.rest.at, table.rest.left).low;
		while (next_position(&table) && table.offset <= code.offset)
			*ret_position = table.position;
		n = find_inlined(heap, &code, function, ret_position, ret);
	} else if (v8_item(memory, code.deopt_data, DEOPT_N_INLINED) != 0) {
		return -1;
	}
	if (code.deopt_data != 0 && code.deopt_data != v8_field(memory, code.code, heap->layout.code_deopt_data))
		return -1;
	return has_proof(memory, ref) && v8_function_is_alive(heap, ref[V8_REF_FUNCTION]) ? n : -1;
}

static int add_call(struct cursor texts, uint32_t line, struct function_text *text)
{
	text->n_inlined++;
	if (byte_vec_append(&text->inlined, (const char *)texts.at, texts.left) < 0)
		return -ENOMEM;
	return byte_vec_append(&text->inlined, (const char *)&line, sizeof(line));
}

static int read_place(struct v8_heap *heap, const uint64_t *ref, const struct v8_function *function,
		      struct function_text *ret)
{
	struct inlined_call inlined[INLINED_MAX];
	uint64_t position = 0;
	int n = find_calls(heap, ref, function, &position, inlined), r = 0;

	remember_inlined(heap, inlined, n);
	ret->is_one_place = true;
	ret->line = n < 0 ? function->line : line_of(heap, function, position);
	/* The function may not be the next frame's own caller, so one without a name stands between them. */
	if (n < 0 && is_after_call(ref))
		return add_call(cursor_over("\0", 2), 0, ret);
	while (r == 0 && n-- > 0) {
		size_t size = heap->texts.functions.items[inlined[n].inlining.function.texts].size;

		r = add_call(cursor_over(name_of(heap, &inlined[n].inlining.function), size), inlined[n].line, ret);
	}
	return r;
}

bool v8_look_up(const struct look_up_context *context, const struct function_ref *ref, struct function_text *ret)
{
	struct v8_heap *heap = context->state;
	uint64_t object = ref->words[V8_REF_FUNCTION];
	struct v8_function function;
	const char *name;

	heap->memory = context->memory;
	if (!v8_find_function(heap, object, &function) || function.key.numbers != ref->words[V8_REF_NUMBERS] ||
	    function.key.length != ref->words[V8_REF_MORE] >> 32)
		return false;
	name = name_of(heap, &function);
	STRING_SET(ret->name, name);
	STRING_SET(ret->file, name + strlen(name) + 1);
	if (ref->words[V8_REF_PC] != 0)
		return read_place(heap, ref->words, &function, ret) == 0;
	ret->has_lines =
		read_bytecode_lines(heap, object, &function, &ret->lines) == 0 && v8_function_is_alive(heap, object);
	return true;
}
