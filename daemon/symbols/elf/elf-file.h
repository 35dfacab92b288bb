/* elf-file: an ELF file open in the symbol worker.
 * It is read, never mapped: a mapped file that someone truncates would kill the reader. */
#pragma once

#include <gelf.h>

#include "daemon/isa/isa.h"
#include "daemon/roles/protocol.h"

struct elf_file {
	Elf *elf;
	GElf_Ehdr header;
	size_t n_segments, section_names;
};

/* Bytes that live as long as the file. */
struct elf_section {
	Elf_Data *data; /* NULL if there is no such section */
	uint64_t address;
};

/* -ENOEXEC for anything but an executable or a shared object. The descriptor stays the caller's. */
int elf_file_open(struct elf_file *file, int fd);
int elf_file_adopt(struct elf_file *file, Elf *elf);
void elf_file_done(struct elf_file *file);

#define ELF_FOREACH_SECTION(section, file)                                                                             \
	for (Elf_Scn *section = elf_nextscn((file)->elf, NULL); section; section = elf_nextscn((file)->elf, section))

/* NULL unless the section exists and has contents in this file. */
Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *ret_header);

/* Decompressed if need be. */
struct elf_section elf_file_read_section(const struct elf_file *file, const char *name);

bool elf_file_find_segment(const struct elf_file *file, uint32_t type, GElf_Phdr *ret);
struct build_id elf_file_build_id(const struct elf_file *file);

/* These go through the symbols that the file defines until the visitor fails. The first has .symtab and .dynsym, and
 * includes the names of source files, which may be empty. */
typedef int (*elf_symbol_visitor)(void *userdata, const GElf_Sym *symbol, const char *name);
int elf_file_visit_code_symbols(const struct elf_file *file, elf_symbol_visitor visit, void *userdata);
int elf_file_visit_exports(const struct elf_file *file, elf_symbol_visitor visit, void *userdata);

static inline unsigned elf_file_word_size(const struct elf_file *file)
{
	return file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
}

static inline enum isa elf_file_isa(const struct elf_file *file)
{
	return isa_of_elf_machine(file->header.e_machine);
}

static inline struct cursor elf_section_cursor(struct elf_section section)
{
	if (!section.data || !section.data->d_buf)
		return (struct cursor){};
	return cursor_over(section.data->d_buf, section.data->d_size);
}
