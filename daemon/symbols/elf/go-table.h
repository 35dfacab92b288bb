/* go-table: the table of functions that Go's runtime needs, and that stripping therefore leaves (pclntab).
 * It gives names, and the size of the frame at each address. Go 1.2 and later. */
#pragma once

#include "daemon/isa/derived-rule.h"
#include "daemon/symbols/elf/elf-file.h"

struct go_table {
	unsigned minor_version; /* of the first release with this layout */
	enum isa isa;
	unsigned word_size;
	uint64_t n_functions, text_address;
	struct cursor index, functions, names, values;
};

struct go_function {
	struct address_range range;
	const char *name;
	uint32_t frame_sizes; /* an offset into the table's values, or 0 */
	uint8_t flags;
};

/* It has no functions if the file has no table. It points into the file's memory. */
struct go_table go_table_find(const struct elf_file *file);

/* False if the entry is damaged. */
bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret);

/* Whether a chain of frame pointers may lead into a stack that a goroutine has left. */
bool go_table_has_stale_frame_pointers(const struct go_table *table);

bool go_function_switches_stacks(const struct go_function *function);

/* Only a function that switches stacks needs its `code`. */
int go_table_derive_rules(const struct go_table *table, const struct go_function *function, struct cursor code,
			  struct derived_table *out);
