/* plt: the stubs through which code calls into other libraries. They have no symbols, and from lld no unwind tables. */
#pragma once

#include "daemon/symbols/elf/symtab.h"

void plt_list(const struct elf_file *file, struct plt out[PLTS_MAX]);

/* "puts@plt" where a stub's target can be found, and "[plt]" for the others. */
int plt_add_symbols(const struct elf_file *file, struct symtab *symtab);
