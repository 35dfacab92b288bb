/* plt: the stubs through which code calls into other libraries. They have no symbols, and from lld no unwind tables. */
#pragma once

#include "daemon/symbols/elf/unwind-tables.h"

void plt_list(const struct elf_file *file, struct plt out[PLTS_MAX]);

struct stub_sink {
	int (*add)(void *userdata, uint64_t address, size_t size, const char *name);
	void *userdata;
};

/* "puts@plt" where a stub's target can be found, and "[plt]" for the others. */
int plt_name_stubs(const struct elf_file *file, struct stub_sink sink);
