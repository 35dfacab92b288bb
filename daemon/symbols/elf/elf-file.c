#include "daemon/symbols/elf/elf-file.h"

#include <elfutils/libdwelf.h>

int elf_file_open(struct elf_file *file, int fd)
{
	elf_version(EV_CURRENT);
	return elf_file_adopt(file, elf_begin(fd, ELF_C_READ, NULL));
}

int elf_file_adopt(struct elf_file *file, Elf *elf)
{
	*file = (struct elf_file){ .elf = elf };
	if (!gelf_getehdr(file->elf, &file->header) || elf_getphdrnum(file->elf, &file->n_segments) < 0)
		return -ENOEXEC;
	(void)elf_getshdrstrndx(file->elf, &file->section_names);
	return file->header.e_type == ET_EXEC || file->header.e_type == ET_DYN ? 0 : -ENOEXEC;
}

void elf_file_done(struct elf_file *file)
{
	elf_end(TAKE_PTR(file->elf));
}

Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *ret_header)
{
	ELF_FOREACH_SECTION(section, file)
		if (gelf_getshdr(section, ret_header) && ret_header->sh_type != SHT_NOBITS &&
		    streq(elf_strptr(file->elf, file->section_names, ret_header->sh_name) ?: "", name))
			return section;
	return NULL;
}

struct elf_section elf_file_read_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_find_section(file, name, &header);

	if (!section || (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0))
		return (struct elf_section){};
	return (struct elf_section){ elf_getdata(section, NULL), header.sh_addr };
}

bool elf_file_find_segment(const struct elf_file *file, uint32_t type, GElf_Phdr *ret)
{
	for (size_t i = 0; i < file->n_segments && gelf_getphdr(file->elf, (int)i, ret); i++)
		if (ret->p_type == type)
			return true;
	return false;
}

struct build_id elf_file_build_id(const struct elf_file *file)
{
	struct build_id id = {};
	const void *bytes;
	ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);

	if (size > 0) {
		id.size = (uint8_t)MIN(size, BUILD_ID_MAX);
		memcpy(id.bytes, bytes, id.size);
	}
	return id;
}

/* A local label without a size is no function. Among those are arm64's $x and $d, which mark code and data. */
static bool is_code(const struct elf_file *file, const GElf_Sym *symbol)
{
	GElf_Shdr section;

	if (symbol->st_shndx == SHN_UNDEF)
		return false;
	if (GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE)
		return gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &section) &&
		       section.sh_flags & SHF_EXECINSTR &&
		       (symbol->st_size > 0 || GELF_ST_BIND(symbol->st_info) != STB_LOCAL);
	return GELF_ST_TYPE(symbol->st_info) == STT_FUNC || GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
}

int elf_file_visit_code_symbols(const struct elf_file *file, elf_symbol_visitor visit, void *userdata)
{
	int r = 0;

	ELF_FOREACH_SECTION(section, file) {
		GElf_Shdr header;
		Elf_Data *entries;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		entries = elf_getdata(section, NULL);
		for (int i = 0; r == 0 && gelf_getsym(entries, i, &symbol); i++) {
			const char *name =
				is_code(file, &symbol) ? elf_strptr(file->elf, header.sh_link, symbol.st_name) : NULL;

			if (name && *name)
				r = visit(userdata, &symbol, name);
		}
	}
	return r;
}
