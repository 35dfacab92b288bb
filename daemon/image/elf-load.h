/* elf-load: what the unwinder needs of a file, read in the symbol worker. */
#pragma once

#include "daemon/image/protocol.h"

/* `ret_tables_fd` is -1 for a file without unwind tables. */
int elf_load(int fd, const struct job *job, struct elf_layout *ret_layout, int *ret_tables_fd);
