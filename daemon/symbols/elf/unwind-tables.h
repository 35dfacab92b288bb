/* unwind-tables: a file's call frame information, as the symbol worker handles it. */
#pragma once

#include "daemon/isa/derived-rule.h"
#include "daemon/symbols/elf/elf-file.h"

struct unwind_tables {
	const struct elf_file *file;
	struct elf_section eh_frame, eh_frame_hdr, debug_frame;
};

struct unwind_tables unwind_tables_find(const struct elf_file *file);

/* A sealed memfd that holds an ELF file with nothing but the tables, which nobody can change under the loop.
 * -ENODATA if there are none. */
int unwind_tables_copy(const struct unwind_tables *tables, const struct derived_table *derived);

/* The code that each entry covers. Where symbols are stripped, this still tells where functions begin. */
int unwind_tables_list_functions(const struct unwind_tables *tables, struct range_vec *out);
