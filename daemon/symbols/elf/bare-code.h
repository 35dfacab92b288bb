/* bare-code: unwind rules for the parts of a file that its CFI does not cover, in the symbol worker. */
#pragma once

#include "daemon/isa/derived-rule.h"
#include "daemon/symbols/elf/unwind-tables.h"

/* Fills in the segments and the PLTs, which the other two need. */
void bare_code_lay_out(const struct elf_file *file, struct elf_layout *layout);

/* `covered` lists the functions that have CFI. It gains those of Go and the PLT, and is sorted. `out` starts zeroed. */
int bare_code_derive(const struct elf_file *file, const struct elf_layout *layout, struct range_vec *covered,
		     struct derived_table *out);

/* Empty unless the range lies in one code segment. The bytes live as long as the file. */
struct cursor bare_code_read(const struct elf_file *file, const struct elf_layout *layout, struct address_range range);
