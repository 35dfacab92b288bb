/* interpreter-kind: how to get the frames of a language whose interpreter keeps them off the native stack.
 *
 *   1. The reader, a confined process, inspects the interpreter in a process's memory, and makes a recipe (recipe.h).
 *   2. With each sample, the copier follows the recipe. The runtime's list_frames() turns the copy into frames, each of
 *      which has a reference to a function. The sample is counted at once.
 *   3. The reader looks up each new reference, and gives the function's name, file and lines.
 *
 * Code is freed, and its address used again, all the time. So a reference holds digests of what its function's strings
 * were at the sample, and step 3 gives only strings that still have those digests.
 *
 * A runtime that keeps its frames on the native stack has a walker (code-walker.h) in place of steps 2 and 3. */
#pragma once

#include "common/vec.h"
#include "daemon/isa/derived-rule.h"
#include "daemon/runtime/recipe.h"

#define RUNTIME_SYMBOLS_MAX 8
#define FUNCTION_TEXT_MAX 2048
#define LINE_RANGES_MAX 65536

/* Zeroed if the file does not export it. */
struct runtime_symbol {
	uint64_t address, size;
};

/* It is untrusted, and changes while it is read. read() gives all the bytes, or false. */
struct process_memory {
	bool (*read)(const struct process_memory *memory, uint64_t address, void *out, size_t size);
};

/* For a field of up to 8 bytes. 0 if it cannot be read. */
static inline uint64_t memory_read_number(const struct process_memory *memory, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return memory->read(memory, address, &number, MIN(size, sizeof(number))) ? number : 0;
}

static inline uint64_t memory_read_word(const struct process_memory *memory, uint64_t address)
{
	return memory_read_number(memory, address, sizeof(uint64_t));
}

/* What inspect() finds. The loop gets it from the reader, and so must not trust it either. */
struct interpreter_facts {
	char version[32]; /* for people, such as "Python 3.11" */
	struct recipe recipe;
	uint64_t code_start, code_end; /* of what a walker steps over */
	uint64_t details[32];          /* the runtime's own */
};

/* Equal references are to the same function. What the words mean is up to the runtime, and so is how many are hints. */
struct function_ref {
	uint64_t words[6];
};

/* The instructions from the end of the range before, up to `end`, are on that line. 0 is no line. */
struct line_range {
	uint32_t end, line;
};

DEFINE_VEC(line_range_vec, struct line_range);

static inline uint32_t line_in_ranges(const struct line_range *ranges, size_t n, uint32_t instruction)
{
	size_t low = 0, high = n;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (ranges[middle].end <= instruction)
			low = middle + 1;
		else
			high = middle;
	}
	return low < n ? ranges[low].line : 0;
}

struct function_text {
	char name[FUNCTION_TEXT_MAX], file[FUNCTION_TEXT_MAX];
	struct line_range_vec lines;
	bool has_lines; /* they can have gone before the names */

	/* In place of `lines`, for a reference that stands for one instruction: its line, and the functions that are
	 * inlined there, outermost first. Each is its name and its file as strings, and its line in 32 bits. */
	bool is_one_place;
	uint32_t line, n_inlined;
	struct byte_vec inlined;
};

/* What the reader remembers of one process from job to job. It may drop that between any two. */
struct state_kind {
	void *(*create)(const struct interpreter_facts *facts); /* NULL without memory */
	void (*destroy)(void *state);
	size_t (*bytes)(const void *state);
};

struct look_up_context {
	const struct process_memory *memory;
	const struct interpreter_facts *facts;
	void *state; /* NULL if the kind has none */
};

struct code_walker;

struct interpreter_kind {
	const char *image_path; /* as image_path_is_language() knows it */

	/* The exports whose addresses the runtime needs. NULL ends the list. */
	const char *symbols[RUNTIME_SYMBOLS_MAX];

	/* Which of them is the C function that runs the language's frames, unless each of those has a native frame. The
	 * place of the NULL says that it is not exported. */
	size_t evaluator;
	bool has_native_frames;
	const char *interpreted_frame; /* then, a part of the name that an interpreted function's has */

	/* The last words of a reference that only say where its strings were. Its digests alone then tell the function,
	 * so one that is compiled anew for each request is looked up once, and any sample of it can bring its name. */
	size_t n_hints;

	bool copies_lines; /* so a frame's instruction is its line */

	/* On x86-64, for generated code that has neither frame pointers nor a frame for each call. Either it lies in
	 * shared memory and is jumped to from the evaluator, or it has one frame of one of these shapes. A zeroed one
	 * ends them. */
	bool generated_code_is_in_evaluator;
	const struct derived_rule *generated_frames;

	/* If a file can hold the runtime and export none of `symbols`: what to call its version. */
	const char *hidden_version;

	/* What the names of the language's functions begin with in a perf map. NULL ends them, and may be the list. */
	const char *const *map_prefixes;

	/* If its file also holds other libraries: one of these is part of each name that is its own. */
	const char *const *own_names;

	/* What the files of its built-in functions begin with, or NULL. They are folded away with its C functions. */
	const char *builtin_files;

	/* Beginnings of the names of its own C functions that stay when the others are folded away. NULL ends them. */
	const char *const *shown_functions;

	/* In the reader. `symbols` are at their addresses in the process. -EPROTONOSUPPORT for a version whose layout
	 * is not known, and -EAGAIN if the interpreter has not started yet. It sets the version as soon as it can. */
	int (*inspect)(const struct process_memory *memory, const struct runtime_symbol *symbols,
		       struct interpreter_facts *ret);

	/* In the reader. False unless the name and the file are proved. `ret` comes without lines. */
	bool (*look_up)(const struct look_up_context *context, const struct function_ref *function,
			struct function_text *ret);

	const struct state_kind *state; /* or NULL */

	/* Or NULL. A kind that has one needs a state, and no evaluator, recipe or look_up(). */
	const struct code_walker *walker;
};

static inline bool starts_with_any(const char *name, const char *const *prefixes)
{
	for (; prefixes && *prefixes; prefixes++)
		if (startswith(name, *prefixes))
			return true;
	return false;
}
