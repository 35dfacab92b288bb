#include <lzma.h>

#include "daemon/symbols/elf/bare-code.h"
#include "daemon/symbols/elf/debug-match.h"
#include "daemon/symbols/elf/elf-load.h"
#include "daemon/symbols/elf/go-table.h"
#include "daemon/symbols/elf/plt.h"
#include "daemon/symbols/elf/symtab.h"

#define EMBEDDED_SIZE_MAX (256 * MIB)

/* In a large program that has its symbols, following the instructions takes long and adds little. */
#define WELL_NAMED_FROM 10000

static int add_stub(void *symtab, uint64_t address, size_t size, const char *name)
{
	return symtab_add(symtab, address, size, SYMBOL_LOCAL, name);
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

static int add_symbol(void *symtab, const GElf_Sym *symbol, const char *name)
{
	if (GELF_ST_TYPE(symbol->st_info) == STT_FILE)
		return symtab_add_source(symtab, name);
	return symtab_add(symtab, symbol->st_value, symbol->st_size, binding_of(symbol), name);
}

static int add_symbol_sections(struct symtab *symtab, const struct elf_file *file)
{
	int r = elf_file_visit_code_symbols(file, add_symbol, symtab);

	if (r < 0)
		return r;
	return symtab_add_source(symtab, "");
}

static int add_go_functions(struct symtab *symtab, const struct elf_file *file)
{
	struct go_table table = go_table_find(file);
	struct go_function function;
	int r = 0;

	for (uint64_t i = 0; i < table.n_functions && r == 0; i++)
		if (go_table_function(&table, i, &function))
			r = symtab_add(symtab, function.range.start, function.range.end - function.range.start,
				       SYMBOL_GLOBAL, function.name);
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

static int add_separate_symbols(struct symtab *symtab, const struct elf_file *file, struct debug_clues clues,
				const struct debug_files *candidates)
{
	_cleanup_(elf_file_done) struct elf_file debug = {};
	bool has_debug_file = debug_match_file(clues, candidates, &debug) == 0;
	const struct elf_file *dwarf_file = has_debug_file && !elf_file_has_dwarf(file) ? &debug : file;

	symtab->summary = (struct name_summary){
		.has_debug_file = has_debug_file,
		.has_dwarf = elf_file_has_dwarf(dwarf_file),
		.shared_clues = debug_shared_clues(dwarf_file),
	};
	return has_debug_file ? add_symbol_sections(symtab, &debug) : 0;
}

/* Where symbols are missing, these still make one function one row. */
static int add_function_extents(struct symtab *symtab, const struct elf_file *file)
{
	_cleanup_(derived_table_done) struct derived_table derived = {};
	_cleanup_(range_vec_done) struct range_vec covered = {};
	struct unwind_tables tables = unwind_tables_find(file);
	struct range_vec *functions = &symtab->functions;
	struct elf_layout layout = {};
	int r = unwind_tables_list_functions(&tables, functions);

	if (r < 0)
		return r;
	if (symtab->symbols.n > WELL_NAMED_FROM && elf_file_find_section(file, ".symtab", &(GElf_Shdr){}))
		return 0;

	bare_code_lay_out(file, &layout);
	r = range_vec_append(&covered, functions->items, functions->n);
	if (r < 0)
		return r;
	r = bare_code_derive(file, &layout, BARE_CODE_AT_ONCE_MAX, &covered, &derived);
	if (r < 0)
		return r;
	r = range_vec_append(functions, derived.functions.items, derived.functions.n);
	if (r < 0)
		return r;
	r = sampled_code_new(file, &covered, &symtab->bare);
	if (r < 0 && r != -ENOEXEC)
		return r;
	return range_vec_push(functions, elf_entry_code(file, &layout, &covered));
}

int symtab_read_elf(struct symtab *symtab, int fd, const struct debug_files *debug_files)
{
	_cleanup_(elf_file_done) struct elf_file file = {};
	int r = elf_file_open(&file, fd);

	if (r < 0)
		return r;
	r = add_symbol_sections(symtab, &file);
	if (r < 0)
		return r;
	r = add_embedded_symbols(symtab, &file);
	if (r < 0)
		return r;
	r = add_go_functions(symtab, &file);
	if (r < 0)
		return r;
	r = add_separate_symbols(symtab, &file, debug_clues_of(&file), debug_files);
	if (r < 0)
		return r;
	r = add_function_extents(symtab, &file);
	if (r < 0)
		return r;
	r = plt_name_stubs(&file, (struct stub_sink){ add_stub, symtab });
	if (r < 0)
		return r;
	return symtab_finish(symtab);
}

int symtab_read_debug_file(struct symtab *symtab, struct debug_clues clues, const struct debug_files *debug_files)
{
	int r = add_separate_symbols(symtab, &(struct elf_file){}, clues, debug_files);

	if (r < 0)
		return r;
	return symtab_finish(symtab);
}
