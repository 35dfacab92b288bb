/* v8-heap: reads functions and scripts from V8's heap, and remembers them. This runs in the reader.
 * The collector may move any object meanwhile, so each reading ends by checking that the function is still there. */
#pragma once

#include "daemon/runtime/v8-liveness.h"

/* With its number, its address and length tell a script from those of other threads, which have heaps of their own. */
struct v8_key {
	uint64_t script, numbers, length;
};

struct v8_script {
	uint32_t first_end, n_ends; /* in the heap's `line_ends` */
	int32_t first_line;         /* from 0 */
	bool has_lines;
};

struct v8_function {
	uint32_t texts; /* in the heap's */
	uint32_t line;  /* where it begins */
	struct v8_script script;
	struct v8_key key;
};

/* A function's code has been found in so many bytes around an address. */
#define V8_HINT_SPAN 1024

struct v8_code_hint {
	uint64_t function, stretch;
};

/* One call that optimized code has inlined. The code is known by a digest of all that leads to it. */
struct v8_inlining_key {
	uint64_t code, number;
};

struct v8_inlining {
	struct v8_function function;
	uint64_t position; /* of the call */
};

DEFINE_HASH(v8_code_hint_hash, struct v8_code_hint, uint64_t);
DEFINE_HASH(v8_inlining_hash, struct v8_inlining_key, struct v8_inlining);
DEFINE_HASH(v8_script_hash, struct v8_key, struct v8_script);
DEFINE_HASH(v8_function_hash, struct v8_key, struct v8_function);

struct v8_heap {
	struct v8_layout layout;
	const struct process_memory *memory; /* the job's */
	struct v8_roots roots;
	struct function_texts texts;
	struct v8_script_hash scripts;
	struct v8_function_hash functions;
	struct u32_vec line_ends;
	struct index_hash types;             /* by map, for those that never move */
	struct v8_code_hint_hash code_hints; /* to objects of machine code, which may have gone */
	struct v8_inlining_hash inlinings;
};

extern const struct state_kind v8_heap_kind;

/* UINT16_MAX for what is no object. */
uint16_t v8_type_of(struct v8_heap *heap, uint64_t object);

/* As v8_field(), but follows the collector. An object that has been moved has its new address in place of its map,
 * and a field may point to the old one until the collection ends. */
uint64_t v8_object_at(const struct process_memory *memory, uint64_t object, uint64_t offset);

/* For a pointer to a SharedFunctionInfo. */
bool v8_find_function(struct v8_heap *heap, uint64_t object, struct v8_function *ret);

/* If it is, then so was all that it leads to while that was read. */
bool v8_function_is_alive(struct v8_heap *heap, uint64_t object);

/* For an offset in the function's script. 0 if that is not known. */
uint32_t v8_line_at(const struct v8_heap *heap, const struct v8_script *script, int64_t position);
