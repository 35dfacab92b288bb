/* elf-load: what the unwinder needs of a file, read in the symbol worker. */
#pragma once

#include "daemon/symbols/elf/elf-file.h"

/* `ret_tables_fd` is -1 for a file without unwind tables. */
int elf_load(int fd, const struct job *job, struct elf_layout *ret_layout, int *ret_tables_fd);

/* Empty unless it is a program or a loader. `functions` are those that have unwind tables. */
struct address_range elf_entry_code(const struct elf_file *file, const struct elf_layout *layout,
				    const struct range_vec *functions);
