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

static bool is_code_or_source(const struct elf_file *file, const GElf_Sym *symbol)
{
	return GELF_ST_TYPE(symbol->st_info) == STT_FILE || is_code(file, symbol);
}

static bool is_defined(const struct elf_file *file, const GElf_Sym *symbol)
{
	return symbol->st_shndx != SHN_UNDEF;
}

struct symbol_visit {
	const struct elf_file *file;
	bool (*is_wanted)(const struct elf_file *file, const GElf_Sym *symbol);
	elf_symbol_visitor visit;
	void *userdata;
};

static int visit_table(const struct symbol_visit *visit, Elf_Data *entries, Elf_Data *strings)
{
	struct cursor names = elf_section_cursor((struct elf_section){ .data = strings });
	GElf_Sym symbol;
	int r = 0;

	for (int i = 0; r == 0 && gelf_getsym(entries, i, &symbol); i++) {
		struct cursor rest = names;
		const char *name;

		if (!visit->is_wanted(visit->file, &symbol))
			continue;
		cursor_take(&rest, symbol.st_name);
		name = cursor_string(&rest);
		if (*name || GELF_ST_TYPE(symbol.st_info) == STT_FILE)
			r = visit->visit(visit->userdata, &symbol, name);
	}
	return r;
}

/* NULL unless the file has those bytes. */
static Elf_Data *read_loaded(const struct elf_file *file, uint64_t address, uint64_t size, Elf_Type type)
{
	GElf_Phdr segment;

	for (size_t i = 0; i < file->n_segments && gelf_getphdr(file->elf, (int)i, &segment); i++) {
		uint64_t skipped = address - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && skipped < segment.p_filesz && size <= segment.p_filesz - skipped)
			return elf_getdata_rawchunk(file->elf, (int64_t)(segment.p_offset + skipped), size, type);
	}
	return NULL;
}

/* Nothing states the size of the table, but every linker puts another of the loader's tables right after it. */
static int visit_dynamic_segment(const struct symbol_visit *visit)
{
	static const int64_t followers[] = { DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED };
	uint64_t values[DT_NUM] = {}, end = UINT64_MAX, entry_size;
	const struct elf_file *file = visit->file;
	GElf_Phdr segment;
	Elf_Data *entries;
	GElf_Dyn entry;

	if (!elf_file_find_segment(file, PT_DYNAMIC, &segment))
		return 0;
	entries = elf_getdata_rawchunk(file->elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_DYN);
	for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_tag > 0 && entry.d_tag < DT_NUM)
			values[entry.d_tag] = entry.d_un.d_val;
	for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++)
		ARRAY_FOREACH(tag, followers)
			if (entry.d_tag == *tag && entry.d_un.d_val > values[DT_SYMTAB])
				end = MIN(end, entry.d_un.d_val);
	entry_size = gelf_fsize(file->elf, ELF_T_SYM, 1, EV_CURRENT);
	if (entry_size == 0)
		return 0;
	return visit_table(
		visit,
		read_loaded(file, values[DT_SYMTAB], (end - values[DT_SYMTAB]) / entry_size * entry_size, ELF_T_SYM),
		read_loaded(file, values[DT_STRTAB], values[DT_STRSZ], ELF_T_BYTE));
}

static int visit_symbols(const struct symbol_visit *visit, bool with_symtab)
{
	const struct elf_file *file = visit->file;
	int r = 0;

	if (!elf_nextscn(file->elf, NULL))
		return visit_dynamic_segment(visit);
	ELF_FOREACH_SECTION(section, file) {
		GElf_Shdr header;

		if (r == 0 && gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_DYNSYM || (with_symtab && header.sh_type == SHT_SYMTAB)))
			r = visit_table(visit, elf_getdata(section, NULL),
					elf_getdata(elf_getscn(file->elf, header.sh_link), NULL));
	}
	return r;
}

int elf_file_visit_code_symbols(const struct elf_file *file, elf_symbol_visitor visit, void *userdata)
{
	return visit_symbols(&(struct symbol_visit){ file, is_code_or_source, visit, userdata }, true);
}

int elf_file_visit_exports(const struct elf_file *file, elf_symbol_visitor visit, void *userdata)
{
	return visit_symbols(&(struct symbol_visit){ file, is_defined, visit, userdata }, false);
}
