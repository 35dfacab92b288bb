#include "daemon/symbols/elf/bare-code.h"

#include "common/sort.h"
#include "daemon/isa/code-flow.h"
#include "daemon/symbols/elf/go-table.h"
#include "daemon/symbols/elf/plt.h"

/* Less than this is padding between functions. */
#define PIECE_SIZE_MIN 16

/* But arm64's signal trampoline is smaller, and is in the vDSO. */
#define TRAMPOLINE_SIZE 8
#define VDSO_CODE_MAX (16 * KIB)

/* Every file has a little start-up code without CFI, which is not worth reading its symbols for. */
#define SYMBOLS_WORTH_READING_FROM (4 * KIB)

#define PIECES_MAX 4096

DEFINE_VEC(piece_vec, struct code_piece);

void bare_code_lay_out(const struct elf_file *file, struct elf_layout *layout)
{
	GElf_Phdr segment;
	size_t n = 0;

	for (size_t i = 0; i < file->n_segments && n < SEGMENTS_MAX && gelf_getphdr(file->elf, (int)i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
			layout->segments[n++] =
				(struct code_segment){ segment.p_offset, segment.p_filesz, segment.p_vaddr };
	plt_list(file, layout->plts);
}

struct cursor bare_code_read(const struct elf_file *file, const struct elf_layout *layout, struct address_range range)
{
	ARRAY_FOREACH(segment, layout->segments) {
		uint64_t skipped = range.start - segment->address;

		if (skipped < segment->size)
			return elf_section_cursor((struct elf_section){
				.data = elf_getdata_rawchunk(file->elf, (int64_t)(segment->file_offset + skipped),
							     MIN(range.end - range.start, segment->size - skipped),
							     ELF_T_BYTE) });
	}
	return (struct cursor){};
}

static int add_go_rules(const struct elf_file *file, const struct elf_layout *layout, struct range_vec *covered,
			struct derived_table *out)
{
	struct go_table table = go_table_find(file);
	struct go_function function;
	int r = 0;

	out->has_stale_frame_pointers = go_table_has_stale_frame_pointers(&table);
	for (uint64_t i = 0; i < table.n_functions && r == 0; i++) {
		struct cursor code = {};

		if (!go_table_function(&table, i, &function) || function.frame_sizes == 0)
			continue;
		if (go_function_switches_stacks(&function))
			code = bare_code_read(file, layout, function.range);
		r = go_table_derive_rules(&table, &function, code, out);
		if (r == 0)
			r = range_vec_push(covered, function.range);
	}
	return r;
}

static int add_gaps_in(const struct range_vec *covered, struct address_range code, size_t size_min,
		       struct range_vec *gaps)
{
	for (size_t next = VEC_PARTITION(range, covered, range->end <= code.start); code.start < code.end; next++) {
		struct address_range after =
			next < covered->n ? covered->items[next] : (struct address_range){ code.end, code.end };
		struct address_range gap = { code.start, MIN(after.start, code.end) };

		if (gap.end >= gap.start + size_min && range_vec_push(gaps, gap) < 0)
			return -ENOMEM;
		code.start = MAX(code.start, after.end);
	}
	return 0;
}

/* A code segment may hold data too, so sections are the better guide where there are any. */
int bare_code_list_gaps(const struct elf_file *file, const struct elf_layout *layout, const struct range_vec *covered,
			struct range_vec *out)
{
	bool may_be_vdso = elf_file_isa(file) == ISA_ARM64 && layout->segments[0].size <= VDSO_CODE_MAX;
	size_t size_min = may_be_vdso ? TRAMPOLINE_SIZE : PIECE_SIZE_MIN;
	bool has_sections = false;
	GElf_Shdr header;

	ELF_FOREACH_SECTION(section, file) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		has_sections = true;
		if (add_gaps_in(covered, (struct address_range){ header.sh_addr, header.sh_addr + header.sh_size },
				size_min, out) < 0)
			return -ENOMEM;
	}
	ARRAY_FOREACH(segment, layout->segments)
		if (!has_sections &&
		    add_gaps_in(covered, (struct address_range){ segment->address, segment->address + segment->size },
				size_min, out) < 0)
			return -ENOMEM;
	return VEC_SORT_BY_KEY(out);
}

/* A function's cold part has a symbol too, but is entered with the frame already built. */
bool bare_code_symbol_is_start(const GElf_Sym *symbol, const char *name)
{
	int type = GELF_ST_TYPE(symbol->st_info);

	return type != STT_NOTYPE && type != STT_FILE && !strstr(name, ".cold");
}

static int add_start(void *starts, const GElf_Sym *symbol, const char *name)
{
	return bare_code_symbol_is_start(symbol, name) ? function_starts_add(starts, symbol->st_value) : 0;
}

/* A call in one gap can show where a function begins in another, so all starts are found first. */
static int derive_in_gaps(const struct elf_file *file, const struct elf_layout *layout, const struct range_vec *gaps,
			  size_t n_bytes_max, struct derived_table *out)
{
	_cleanup_(function_starts_done) struct function_starts starts = {};
	_cleanup_(piece_vec_done) struct piece_vec pieces = {};
	enum isa isa = elf_file_isa(file);
	uint64_t n_bytes = 0;
	int r = 0;

	VEC_FOREACH(gap, gaps)
		n_bytes += MIN(gap->end - gap->start, UINT32_MAX);
	if (n_bytes > n_bytes_max || gaps->n > PIECES_MAX)
		return 0;
	if (n_bytes >= SYMBOLS_WORTH_READING_FROM)
		r = elf_file_visit_code_symbols(file, add_start, &starts);
	for (size_t i = 0; i < gaps->n && r == 0; i++) {
		struct code_piece piece = { gaps->items[i].start, bare_code_read(file, layout, gaps->items[i]) };

		r = piece_vec_push(&pieces, piece);
		if (r == 0)
			r = code_flow_find_starts(piece, isa, &starts);
	}
	for (size_t i = 0; i < pieces.n && r == 0; i++)
		r = code_flow_derive(pieces.items[i], isa, &starts, out);
	return r;
}

int bare_code_derive(const struct elf_file *file, const struct elf_layout *layout, size_t n_bytes_max,
		     struct range_vec *covered, struct derived_table *out)
{
	_cleanup_(range_vec_done) struct range_vec gaps = {};
	int r;

	if (elf_file_isa(file) == ISA_OTHER)
		return 0;
	out->base = layout->segments[0].address;
	r = add_go_rules(file, layout, covered, out);
	if (r < 0)
		return r;
	ARRAY_FOREACH(plt, layout->plts)
		if (range_vec_push(covered, plt->range) < 0)
			return -ENOMEM;
	r = VEC_SORT_BY_KEY(covered);
	if (r < 0)
		return r;
	r = bare_code_list_gaps(file, layout, covered, &gaps);
	if (r < 0)
		return r;
	r = derive_in_gaps(file, layout, &gaps, n_bytes_max, out);
	if (r < 0)
		return r;
	return VEC_SORT_BY_KEY(&out->rows);
}
