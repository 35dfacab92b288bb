/* Reads a Method's name, file and lines. This runs in the reader. */

#include "daemon/runtime/hotspot-jvm.h"
#include "daemon/runtime/recipe.h"

/* Where classes take turns at one address, the same one is seldom found so often in a row. */
#define OUTLIVED_ERAS_MIN 20

/* In a ConstMethod's flags. */
#define HAS_LINES 1

/* Before a pair in the table of lines that does not fit one byte. */
#define LONG_PAIR 0xff
#define LONG_PAIR_SIZE_MAX 11

/* The reader drops a state that has grown beyond this, once the job is done. */
#define ALL_RANGES_MAX (4 * 1024 * 1024)

#define LINES_PIECE_SIZE 512
#define SMALLEST_PAGE_SIZE 4096

#define SYMBOL_SIZE_MAX (FUNCTION_TEXT_MAX / 2 - 1)

/* The way from a Method to its pool of constants. */
struct method_header {
	uint64_t bytecode, pool;
	uint64_t code_size, name_index, flags;
};

/* This is UNSIGNED5, of the pack200 format. From Java 20 it leaves out the byte 0. */
uint32_t hotspot_take_number(struct cursor *bytes, uint32_t version)
{
	uint32_t n_excluded = version >= 20, sum = 0;

	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = cursor_u8(bytes);

		sum += (byte - n_excluded) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

static uint32_t take_signed(struct cursor *bytes, uint32_t version)
{
	uint32_t number = hotspot_take_number(bytes, version);

	return number >> 1 ^ -(number & 1);
}

static bool read_header(const struct hotspot_jvm *jvm, uint64_t address, struct method_header *ret)
{
	const struct hotspot_offsets *at = &jvm->layout.at;
	uint64_t const_method = memory_read_word(jvm->memory, address + at->method_const);
	uint8_t bytes[HOTSPOT_HEADER_SIZE_MAX];
	struct cursor copy = cursor_over(bytes, MIN(at->const_size, sizeof(bytes)));

	if (const_method == 0 || !jvm->memory->read(jvm->memory, const_method, bytes, copy.left))
		return false;
	*ret = (struct method_header){

		.bytecode = const_method + at->const_size,
		.pool = hotspot_field(copy, at->const_pool, 8),
		.code_size = hotspot_field(copy, at->const_code_size, 2),
		.name_index = hotspot_field(copy, at->const_name, 2),
		.flags = hotspot_field(copy, at->const_flags, 2),
	};
	return true;
}

static uint64_t identity_of(const struct method_header *header)
{
	return recipe_digest_step(recipe_digest_step(header->bytecode, header->pool),
				  header->code_size << 16 | header->name_index);
}

/* False for an empty one, and for one that has control characters: those are some other bytes of the heap. */
static bool read_symbol(const struct hotspot_jvm *jvm, uint64_t address, char out[SYMBOL_SIZE_MAX + 1])
{
	const struct hotspot_offsets *at = &jvm->layout.at;
	size_t length = MIN(memory_read_number(jvm->memory, address + at->symbol_length, 2), SYMBOL_SIZE_MAX);

	if (length == 0 || !jvm->memory->read(jvm->memory, address + at->symbol_body, out, length))
		return false;
	out[length] = '\0';
	for (size_t i = 0; i < length; i++)
		if ((uint8_t)out[i] < ' ')
			return false;
	return true;
}

static bool read_constant(const struct hotspot_jvm *jvm, uint64_t pool, uint64_t index, char out[SYMBOL_SIZE_MAX + 1])
{
	uint64_t slot = pool + jvm->layout.at.pool_size + index * sizeof(uint64_t);

	/* Up to Java 9, the lowest bit says that a class is not resolved. */
	return index != 0 && read_symbol(jvm, memory_read_word(jvm->memory, slot) & ~UINT64_C(1), out);
}

/* A lambda's class has a number, and a hidden class its address. They differ from one run to the next. */
static void drop_numbers(char *class)
{
	char *lambda = strstr(class, "$$Lambda"), *address = strstr(class, "+0x");

	if (lambda)
		lambda[strlen("$$Lambda")] = '\0';
	else if (address)
		*address = '\0';
}

/* The file is where javac would look for it: in the folder of its package. */
static uint32_t read_function(struct hotspot_jvm *jvm, const struct method_header *header)
{
	const struct hotspot_offsets *at = &jvm->layout.at;
	uint64_t holder = memory_read_word(jvm->memory, header->pool + at->pool_holder);
	uint64_t has_source = jvm->layout.has_source_in_pool ? header->pool : holder;
	char class[SYMBOL_SIZE_MAX + 1], method[SYMBOL_SIZE_MAX + 1], source[SYMBOL_SIZE_MAX + 1];
	char name[FUNCTION_TEXT_MAX], file[FUNCTION_TEXT_MAX] = "";
	const char *last_slash;

	if (!read_symbol(jvm, memory_read_word(jvm->memory, holder + at->class_name), class) ||
	    !read_constant(jvm, header->pool, header->name_index, method))
		return NO_FUNCTION;
	drop_numbers(class);
	last_slash = strrchr(class, '/');
	if (read_constant(jvm, header->pool, memory_read_number(jvm->memory, has_source + at->source_file, 2), source))
		snprintf(file, sizeof(file), "%.*s%s", last_slash ? (int)(last_slash + 1 - class) : 0, class, source);
	for (char *slash = strchr(class, '/'); slash; slash = strchr(slash, '/'))
		*slash = '.';
	snprintf(name, sizeof(name), "%s.%s", class, method);
	return function_texts_add(&jvm->functions, name, file);
}

static int compare_ranges(const void *a, const void *b)
{
	return CMP(((const struct line_range *)a)->end, ((const struct line_range *)b)->end);
}

/* The table's length is known only from its end, so it is read in pieces. `piece` has room for one. */
static void refill(const struct hotspot_jvm *jvm, uint64_t *address, uint8_t *piece, struct cursor *bytes)
{
	size_t n_kept = bytes->left;
	size_t size = MIN(LINES_PIECE_SIZE - n_kept, SMALLEST_PAGE_SIZE - *address % SMALLEST_PAGE_SIZE);

	memmove(piece, bytes->at, n_kept);
	if (!jvm->memory->read(jvm->memory, *address, piece + n_kept, size))
		size = 0;
	*address += size;
	*bytes = cursor_over(piece, n_kept + size);
}

/* The table follows the bytecode, and says by how much the index and the line change. Each range gets its start as its
 * `end` at first. */
static bool read_line_starts(struct hotspot_jvm *jvm, const struct method_header *header)
{
	uint64_t address = header->bytecode + header->code_size;
	uint8_t piece[LINES_PIECE_SIZE];
	struct cursor bytes = cursor_over(piece, 0);
	struct line_range start = {};

	/* Java 8 to 25 allow no more lines than bytecodes. */
	for (size_t n = 0; n <= header->code_size; n++) {
		uint8_t pair;

		for (int i = 0; i < 2 && bytes.left < LONG_PAIR_SIZE_MAX; i++)
			refill(jvm, &address, piece, &bytes);
		pair = cursor_u8(&bytes);
		if (pair == 0)
			return !bytes.failed;
		start.end += pair == LONG_PAIR ? take_signed(&bytes, jvm->layout.version) : pair >> 3;
		start.line += pair == LONG_PAIR ? take_signed(&bytes, jvm->layout.version) : pair & 7;
		if (bytes.failed || start.end > header->code_size || line_range_vec_push(&jvm->lines, start) < 0)
			return false;
	}
	return false;
}

static void read_lines(struct hotspot_jvm *jvm, const struct method_header *header, struct hotspot_method *method)
{
	struct line_range *ranges;

	method->first_range = (uint32_t)jvm->lines.n;
	if (!(header->flags & HAS_LINES) || jvm->lines.n > ALL_RANGES_MAX || !read_line_starts(jvm, header))
		jvm->lines.n = method->first_range;
	method->n_ranges = (uint32_t)jvm->lines.n - method->first_range;
	if (method->n_ranges == 0)
		return;
	ranges = &jvm->lines.items[method->first_range];
	qsort(ranges, method->n_ranges, sizeof(*ranges), compare_ranges);
	for (size_t i = 0; i < method->n_ranges; i++)
		ranges[i].end = i + 1 < method->n_ranges ? ranges[i + 1].end : (uint32_t)header->code_size;
}

/* A class that is loaded again can have the same names and other lines, so those are read again too. */
static bool has_same_lines(const struct hotspot_jvm *jvm, const struct hotspot_method *a,
			   const struct hotspot_method *b)
{
	const struct line_range *all = jvm->lines.items;

	if (a->n_ranges != b->n_ranges)
		return false;
	return a->n_ranges == 0 || memcmp(all + a->first_range, all + b->first_range, a->n_ranges * sizeof(*all)) == 0;
}

/* `known` is NULL if the address is new. */
static bool read_method(struct hotspot_jvm *jvm, const struct method_header *header, const struct hotspot_method *known,
			uint64_t sample_ns, struct hotspot_method *ret)
{
	*ret = (struct hotspot_method){
		.bytecode = header->bytecode,
		.code_size = (uint32_t)header->code_size,
		.function = read_function(jvm, header),
		.identity = identity_of(header),
		.era = jvm->era,

		.has_changed_hands = known != NULL,
	};
	if (ret->function == NO_FUNCTION)
		return false;
	read_lines(jvm, header, ret);
	ret->first_read_ns = ret->last_read_ns = hotspot_now_ns(jvm);
	if (known && known->identity == ret->identity && known->function == ret->function &&
	    has_same_lines(jvm, known, ret)) {
		jvm->lines.n = ret->first_range;
		*ret = *known;
		/* Only a new sample shows that it is still in use, rather than freed and not yet overwritten. */
		ret->n_outlived += known->era != jvm->era && sample_ns > known->last_read_ns;
		ret->last_read_ns = hotspot_now_ns(jvm);
		ret->era = jvm->era;
		ret->is_alive = false;
	}
	return true;
}

static bool is_still_known(const struct hotspot_jvm *jvm, const struct hotspot_method *known,
			   struct method_sighting seen)
{
	struct method_header header;

	if (known->job == jvm->job)
		return true;
	if (known->era != jvm->era || !known->is_alive)
		return false;
	/* An agent that redefines a class has Methods freed without any unloading. The class then gets a new pool. */
	if (seen.bytecode_pointer - known->bytecode < known->code_size && seen.pool_cache == known->pool_cache)
		return true;
	return read_header(jvm, seen.address, &header) && known->identity == identity_of(&header);
}

bool hotspot_find_method(struct hotspot_jvm *jvm, struct method_sighting seen, struct hotspot_method *ret)
{
	struct hotspot_method *known = hotspot_method_hash_get(&jvm->methods, seen.address);
	struct method_header header;

	if (known && is_still_known(jvm, known, seen)) {
		*ret = *known;
	} else if (seen.address % sizeof(uint64_t) != 0 || !read_header(jvm, seen.address, &header) ||
		   !read_method(jvm, &header, known, seen.sample_ns, ret)) {
		return false;
	}
	ret->job = jvm->job;
	if (seen.pool_cache != 0)
		ret->pool_cache = seen.pool_cache;
	ret->is_alive |= hotspot_is_calm(jvm, seen.sample_ns);
	(void)hotspot_method_hash_put(&jvm->methods, seen.address, *ret);
	return true;
}

struct walked_frame hotspot_method_frame(const struct hotspot_jvm *jvm, const struct hotspot_method *method,
					 uint64_t bytecode_index, uint64_t sample_ns)
{
	bool is_lasting = method->n_outlived >= OUTLIVED_ERAS_MIN && !method->has_changed_hands;

	if (!hotspot_is_calm(jvm, sample_ns) && !(is_lasting && method->first_read_ns <= sample_ns))
		return (struct walked_frame){ .function = NO_FUNCTION };
	if (method->n_ranges == 0 || bytecode_index >= method->code_size)
		return (struct walked_frame){ .function = method->function };
	return (struct walked_frame){
		.function = method->function,
		.line = line_in_ranges(&jvm->lines.items[method->first_range], method->n_ranges,
				       (uint32_t)bytecode_index),
	};
}
