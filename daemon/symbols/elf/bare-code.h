/* bare-code: unwind rules for the parts of a file that its CFI does not cover, in the symbol worker. */
#pragma once

#include "daemon/isa/derived-rule.h"
#include "daemon/symbols/elf/unwind-tables.h"

/* Fills in the segments and the PLTs, which the others need. */
void bare_code_lay_out(const struct elf_file *file, struct elf_layout *layout);

/* Deriving takes about 0.1 s a megabyte. Up to this much, as in musl, doing it all at once is cheaper than being asked
 * about each address (sampled-code.h). */
#define BARE_CODE_AT_ONCE_MAX (512 * KIB)

/* `covered` lists the functions that have CFI. It gains those of Go and the PLT, and is sorted. `out` starts zeroed.
 * If what is left exceeds `n_bytes_max`, only Go's code gets rules. */
int bare_code_derive(const struct elf_file *file, const struct elf_layout *layout, size_t n_bytes_max,
		     struct range_vec *covered, struct derived_table *out);

/* The code that the sorted ranges leave, in order. */
int bare_code_list_gaps(const struct elf_file *file, const struct elf_layout *layout, const struct range_vec *covered,
			struct range_vec *out);

bool bare_code_symbol_is_start(const GElf_Sym *symbol, const char *name);

/* Empty unless the range lies in one code segment. The bytes live as long as the file. */
struct cursor bare_code_read(const struct elf_file *file, const struct elf_layout *layout, struct address_range range);
