/* runtime-table: how each language runtime is recognised, and what can be relied on in a process that has it.
 * A file's name says nothing, so the symbol worker goes by the symbols that the file exports. */
#pragma once

#include <stdbool.h>

#include "common/macro.h"
#include "common/runtime.h"

/* Every runtime has more code than this, so smaller files need not be read to find a process's. */
#define RUNTIME_CODE_MIN MIB

struct runtime_traits {
	bool keeps_frame_pointers; /* in all the code that it generates, whatever its options */
	bool truncates_map;        /* it empties a perf map that it finds under its pid */
};

/* The runtime that a file holds if it exports this symbol, or 0. */
uint32_t runtime_by_export(const char *symbol);

/* Of a set of runtimes: what is true of any of them. */
struct runtime_traits runtime_traits_of(uint32_t runtimes);
