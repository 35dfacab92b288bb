#include <elfutils/libdwelf.h>
#include <lzma.h>

#include "daemon/image/plt.h"
#include "daemon/image/symtab.h"

#define EMBEDDED_SIZE_MAX (256 * MIB)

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

static bool decompress(struct cursor compressed, struct byte_vec *out)
{
	_cleanup_(lzma_end) lzma_stream stream = { .next_in = compressed.at, .avail_in = compressed.left };
	lzma_ret result = lzma_stream_decoder(&stream, EMBEDDED_SIZE_MAX, 0);

	while (result == LZMA_OK && out->n < EMBEDDED_SIZE_MAX && byte_vec_reserve(out, 64 * KIB) == 0) {
		stream.next_out = (uint8_t *)out->items + out->n;
		stream.avail_out = out->capacity - out->n;
		result = lzma_code(&stream, LZMA_FINISH);
		out->n = stream.total_out;
	}
	return result == LZMA_STREAM_END;
}

/* MiniDebugInfo: an ELF file, compressed with xz, that has the symbols which .dynsym lacks. */
static int add_embedded_symbols(struct symtab *symtab, const struct elf_file *file)
{
	struct cursor compressed = elf_section_cursor(elf_file_read_section(file, ".gnu_debugdata"));
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	_cleanup_(elf_file_done) struct elf_file embedded = {};

	if (compressed.left == 0 || !decompress(compressed, &bytes) ||
	    elf_file_adopt(&embedded, elf_memory(bytes.items, bytes.n)) < 0)
		return 0;
	return add_symbol_sections(symtab, &embedded);
}

static uint32_t checksum_of(int fd)
{
	static uint8_t block[64 * KIB];
	uint32_t checksum = 0;
	ssize_t n_read;

	for (off_t offset = 0; (n_read = pread(fd, block, sizeof(block), offset)) > 0; offset += n_read)
		checksum = lzma_crc32(block, (size_t)n_read, checksum);
	return checksum;
}

/* The debug link's checksum takes reading the whole debug file, so it is only for a file without a build id. */
static bool is_same_build(const struct elf_file *file, const struct elf_file *debug, int debug_fd)
{
	struct build_id wanted = elf_file_build_id(file), found = elf_file_build_id(debug);
	GElf_Word checksum;

	if (wanted.size > 0)
		return memcmp(&wanted, &found, sizeof(wanted)) == 0;
	return dwelf_elf_gnu_debuglink(file->elf, &checksum) && checksum_of(debug_fd) == checksum;
}

static int add_separate_symbols(struct symtab *symtab, const struct elf_file *file,
				const struct debug_files *candidates)
{
	for (size_t i = 0; i < candidates->n; i++) {
		_cleanup_(elf_file_done) struct elf_file debug = {};
		GElf_Shdr unused;

		/* A link may lead back to the stripped file itself. */
		if (elf_file_open(&debug, candidates->fds[i]) == 0 &&
		    elf_file_find_section(&debug, ".symtab", &unused) &&
		    is_same_build(file, &debug, candidates->fds[i]))
			return add_symbol_sections(symtab, &debug);
	}
	return 0;
}

int symtab_read_elf(struct symtab *symtab, int fd, const struct debug_files *debug_files)
{
	_cleanup_(elf_file_done) struct elf_file file = {};
	struct unwind_tables tables;
	int r = elf_file_open(&file, fd);

	if (r < 0)
		return r;
	tables = unwind_tables_find(&file);
	return add_symbol_sections(symtab, &file) ?: add_embedded_symbols(symtab, &file) ?: add_separate_symbols(symtab, &file, debug_files) ?:
	       unwind_tables_list_functions(&tables, &symtab->functions) ?: plt_add_symbols(&file, symtab) ?: symtab_finish(symtab);
}
