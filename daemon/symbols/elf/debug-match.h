/* debug-match: which of the opener's candidates has the debug information of a file, in the symbol worker. */
#pragma once

#include "daemon/files/debug-file.h"
#include "daemon/symbols/elf/elf-file.h"

bool elf_file_has_dwarf(const struct elf_file *file);

struct debug_clues debug_clues_of(const struct elf_file *file);

/* Opens the candidate of the same build, and one with DWARF rather than one without. -ENOENT if there is none. */
int debug_match_file(struct debug_clues clues, const struct debug_files *candidates, struct elf_file *ret);

/* The file into which dwz has moved what several share. Its build id is empty if the DWARF is complete. */
struct shared_clues debug_shared_clues(const struct elf_file *file);
int debug_match_shared(const struct shared_clues *clues, const struct debug_files *candidates, struct elf_file *ret);
