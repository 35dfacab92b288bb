/* v8-liveness: tells a function that V8 still has from one that it has freed. This runs in the reader.
 *
 * Freed objects keep their bytes until those are needed, so a dead function can look whole while its name's place has
 * gone to another's. But each heap has a list of its scripts, each script has one of its functions, and the collector
 * clears their entries before it frees anything. */
#pragma once

#include "daemon/runtime/v8.h"

/* One for each thread that runs JavaScript. The oldest makes room. */
#define V8_HEAPS_MAX 64

/* A zeroed one knows no heap yet. */
struct v8_roots {
	uint64_t script_lists[V8_HEAPS_MAX]; /* the addresses of the roots that point to them */
	size_t n_found;
	struct index_hash positions; /* by a script's address: where it was last seen, as list << 24 | entry */
};

struct v8_identity {
	uint64_t function, script;
	uint32_t number; /* of the function in its script */
};

bool v8_is_alive(const struct process_memory *memory, struct v8_roots *roots, struct v8_identity identity);
