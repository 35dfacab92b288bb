#include "daemon/runtime/v8-liveness.h"

#define WORD sizeof(uint64_t)

#define SCRIPT_FUNCTIONS 88
#define LIST_LENGTH 16
#define LIST_ITEMS 24

#define ENTRY_BITS 24
#define SCRIPTS_MAX (1 << 18)

/* A page begins with a header. That points to the Heap, from 12.4 by way of another. The Heap is a part of the Isolate,
 * and points to its start, where the roots are. */
#define PAGE_SIZE_OF_V8 (256 * KIB)
#define HEADER_WORDS 12
#define ISOLATE_SIZE_MAX (256 * KIB)
#define ROOTS_WORDS 2048

/* Most roots are constants, which lie together in the read-only space. */
#define CONSTANTS_SIZE_MAX (4 * MIB)

/* Returns its position, or -1. */
static int64_t find_in_list(const struct process_memory *memory, uint64_t list, uint64_t script)
{
	uint64_t length = v8_field(memory, list, LIST_LENGTH), piece[1024];
	uint64_t n = v8_is_smi(length) ? (uint32_t)v8_smi(length) : 0;

	for (uint64_t first = 0; first < n && n <= SCRIPTS_MAX; first += ARRAY_SIZE(piece)) {
		size_t n_read = MIN(n - first, ARRAY_SIZE(piece));

		if (!memory->read(memory, list - 1 + LIST_ITEMS + first * WORD, piece, n_read * WORD))
			break;
		for (size_t i = 0; i < n_read; i++)
			if (piece[i] == (script | V8_WEAK_BIT))
				return (int64_t)(first + i);
	}
	return -1;
}

static bool is_in_known_list(const struct process_memory *memory, struct v8_roots *roots, uint64_t script)
{
	const uint32_t *seen = index_hash_get(&roots->positions, script);

	if (seen) {
		uint64_t list = memory_read_word(memory, roots->script_lists[*seen >> ENTRY_BITS]);
		uint32_t entry = *seen % (1 << ENTRY_BITS);

		if (v8_field(memory, list, LIST_ITEMS + entry * WORD) == (script | V8_WEAK_BIT) &&
		    entry < (uint32_t)v8_smi(v8_field(memory, list, LIST_LENGTH)))
			return true;
	}
	for (uint32_t i = 0; i < MIN(roots->n_found, V8_HEAPS_MAX); i++) {
		int64_t entry = find_in_list(memory, memory_read_word(memory, roots->script_lists[i]), script);

		if (entry < 0)
			continue;
		(void)index_hash_put(&roots->positions, script, i << ENTRY_BITS | (uint32_t)entry);
		return true;
	}
	return false;
}

static bool is_plain_pointer(uint64_t word)
{
	return word > PAGE_SIZE_OF_V8 && word % WORD == 0 && word >> 47 == 0;
}

/* Returns the Isolate if a Heap is at the address, or else 0. */
static uint64_t isolate_of_heap(const struct process_memory *memory, uint64_t address)
{
	uint64_t words[HEADER_WORDS];

	if (!is_plain_pointer(address) || !memory->read(memory, address, words, sizeof(words)))
		return 0;
	ARRAY_FOREACH(word, words)
		if (address - *word - ROOTS_WORDS * WORD < ISOLATE_SIZE_MAX && is_plain_pointer(*word))
			return *word;
	return 0;
}

static bool is_known_isolate(const struct v8_roots *roots, uint64_t isolate)
{
	ARRAY_FOREACH(root, roots->script_lists)
		if (*root - isolate < ROOTS_WORDS * WORD)
			return true;
	return false;
}

/* No other root is a list that has a script. */
static bool learn_list(const struct process_memory *memory, struct v8_roots *roots, uint64_t isolate, uint64_t script)
{
	uint64_t words[ROOTS_WORDS], constant = v8_field(memory, script, 0);

	if (!memory->read(memory, isolate, words, sizeof(words)))
		return false;
	for (size_t i = 0; i < ROOTS_WORDS; i++) {
		if (!v8_is_pointer(words[i]) || words[i] - constant + CONSTANTS_SIZE_MAX < 2 * CONSTANTS_SIZE_MAX ||
		    find_in_list(memory, words[i], script) < 0)
			continue;
		roots->script_lists[roots->n_found++ % V8_HEAPS_MAX] = isolate + i * WORD;
		return true;
	}
	return false;
}

static bool is_in_new_list(const struct process_memory *memory, struct v8_roots *roots, uint64_t script)
{
	uint64_t header[HEADER_WORDS];

	if (!memory->read(memory, script - script % PAGE_SIZE_OF_V8, header, sizeof(header)))
		return false;
	ARRAY_FOREACH(word, header) {
		uint64_t heaps[HEADER_WORDS + 1] = { *word };

		if (!is_plain_pointer(*word) || !memory->read(memory, *word, heaps + 1, HEADER_WORDS * WORD))
			continue;
		ARRAY_FOREACH(heap, heaps) {
			uint64_t isolate = isolate_of_heap(memory, *heap);

			if (isolate != 0 && is_known_isolate(roots, isolate))
				return false;
			if (isolate != 0 && learn_list(memory, roots, isolate, script))
				return true;
		}
	}
	return false;
}

bool v8_is_alive(const struct process_memory *memory, struct v8_roots *roots, struct v8_identity identity)
{
	uint64_t functions = v8_field(memory, identity.script, SCRIPT_FUNCTIONS);

	if (v8_item(memory, functions, identity.number) != identity.function)
		return false;
	return is_in_known_list(memory, roots, identity.script) || is_in_new_list(memory, roots, identity.script);
}
