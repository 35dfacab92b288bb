/* dwarf-file: one file's DWARF sections, inflated and in memory, as libdw sees them. A zeroed one has none. */
#pragma once

#include <elfutils/libdw.h>

#include "common/vec.h"
#include "daemon/symbols/elf/elf-file.h"

DEFINE_VEC(buffer_vec, void *);

struct dwarf_file {
	struct elf_file file;
	struct buffer_vec buffers;
	Dwarf *dwarf;
	size_t n_bytes; /* of the sections */
};

/* Takes over the file, whose descriptor is not needed afterwards. */
int dwarf_file_open(struct dwarf_file *dwarf_file, struct elf_file *taken);
void dwarf_file_done(struct dwarf_file *dwarf_file);

/* libdw keeps all that it has ever parsed. This frees that, so only offsets and the sections' bytes stay valid. */
int dwarf_file_forget_parsed(struct dwarf_file *dwarf_file);

/* The bytes stay the caller's. */
void section_replace_bytes(Elf_Scn *section, void *bytes, size_t size);
