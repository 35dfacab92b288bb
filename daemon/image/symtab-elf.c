#include "daemon/image/plt.h"
#include "daemon/image/symtab.h"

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

static enum symbol_binding binding_of(const GElf_Sym *symbol)
{
	switch (GELF_ST_BIND(symbol->st_info)) {
	case STB_LOCAL:
		return SYMBOL_LOCAL;
	case STB_WEAK:
		return SYMBOL_WEAK;
	default:
		return SYMBOL_GLOBAL;
	}
}

static int add_symbol_sections(struct symtab *symtab, const struct elf_file *file)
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
				r = symtab_add(symtab, symbol.st_value, symbol.st_size, binding_of(&symbol), name);
		}
	}
	return r;
}

int symtab_read_elf(struct symtab *symtab, int fd)
{
	_cleanup_(elf_file_done) struct elf_file file = {};
	struct unwind_tables tables;
	int r = elf_file_open(&file, fd);

	if (r < 0)
		return r;
	tables = unwind_tables_find(&file);
	r = add_symbol_sections(symtab, &file) ?: unwind_tables_list_functions(&tables, &symtab->functions) ?: plt_add_symbols(&file, symtab);
	return r ?: symtab_finish(symtab);
}
