/* jit-bounds: the bounds on the memory for JITs' names. One user can take only half of it, and where several fill it,
 * the one who has most gives way. */
#pragma once

#include <sys/queue.h>

#include "daemon/catalog/code-map.h"

/* One process's share. Its owner keeps the first three members up to date, and has it in the list of the bounds. */
struct jit_names {
	struct code_map *code;
	uint32_t pid, uid;
	bool has_logged_forgetting, has_logged_late_names;
	LIST_ENTRY(jit_names) entry;
};

struct jit_bounds {
	bool is_for_recording;
	LIST_HEAD(, jit_names) all;
	size_t n_bytes_read; /* since all of them were last bounded */
};

/* After so many bytes of the process's file have been parsed. It makes whoever has too many names forget some. */
void jit_bounds_note_growth(struct jit_bounds *bounds, struct jit_names *names, size_t n_bytes);

/* The same for all processes, whatever has been read. */
void jit_bounds_enforce(struct jit_bounds *bounds);
