/* interpreters: what the targets for runtimes with a recipe share. An input is a process's memory, all of which its
 * user can forge. It is inspected, its recipe is followed as the copier would, and the frames are listed and named. */
#pragma once

#include "daemon/code/address-range.h"
#include "daemon/runtime/runtime.h"
#include "tests/fuzz/fuzz.h"

/* The address of an input's first byte. */
#define INPUT_BASE 0x1000000

/* The same bytes lie so much further on too, for what must be far from the rest. */
#define INPUT_MIRROR 0x1000000

struct fuzzed_interpreter {
	uint32_t runtime;
	struct runtime_symbol symbols[RUNTIME_SYMBOLS_MAX];
	uint64_t first_words[RECIPE_FRAME_WORDS];
	struct address_range stack;
	bool (*native_frame)(const struct frame_evidence *evidence, size_t level, struct native_frame *ret);
};

/* True if the innermost frame gets a name and a line. */
bool fuzz_interpreter(const struct fuzzed_interpreter *fuzzed, struct cursor bytes);

static inline void put_u32(uint64_t address, uint32_t value)
{
	seed_replace(address - INPUT_BASE, &value, sizeof(value));
}

static inline void put_word(uint64_t address, uint64_t value)
{
	seed_replace(address - INPUT_BASE, &value, sizeof(value));
}
