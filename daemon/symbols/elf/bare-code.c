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

/* Samples wait for this work, which takes about 0.1 s a megabyte. */
#define CODE_BYTES_MAX (8 * MIB)
#define PIECES_MAX 4096

DEFINE_VEC(piece_vec, struct code_piece);

struct gaps {
	struct piece_vec pieces;
	size_t n_bytes;
};

static void gaps_done(struct gaps *gaps)
{
	piece_vec_done(&gaps->pieces);
}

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

static int add_gaps_in(struct gaps *gaps, const struct elf_file *file, const struct elf_layout *layout,
		       const struct range_vec *covered, struct address_range code)
{
	bool may_be_vdso = elf_file_isa(file) == ISA_ARM64 && layout->segments[0].size <= VDSO_CODE_MAX;

	for (size_t next = VEC_PARTITION(range, covered, range->end <= code.start); code.start < code.end; next++) {
		struct address_range after =
			next < covered->n ? covered->items[next] : (struct address_range){ code.end, code.end };
		uint64_t size =
			MIN(MIN(after.start, code.end) - MIN(after.start, code.start), CODE_BYTES_MAX - gaps->n_bytes);

		if (size >= (may_be_vdso ? TRAMPOLINE_SIZE : PIECE_SIZE_MIN) && gaps->pieces.n < PIECES_MAX) {
			struct code_piece piece = {
				code.start,
				bare_code_read(file, layout, (struct address_range){ code.start, code.start + size })
			};

			gaps->n_bytes += piece.bytes.left;
			if (piece.bytes.left > 0 && piece_vec_push(&gaps->pieces, piece) < 0)
				return -ENOMEM;
		}
		code.start = MAX(code.start, after.end);
	}
	return 0;
}

/* A code segment may hold data too, so sections are the better guide where there are any. */
static int find_gaps(struct gaps *gaps, const struct elf_file *file, const struct elf_layout *layout,
		     const struct range_vec *covered)
{
	bool has_sections = false;
	GElf_Shdr header;
	int r;

	ELF_FOREACH_SECTION(section, file) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		has_sections = true;
		r = add_gaps_in(gaps, file, layout, covered,
				(struct address_range){ header.sh_addr, header.sh_addr + header.sh_size });
		if (r < 0)
			return r;
	}
	if (has_sections)
		return 0;
	ARRAY_FOREACH(segment, layout->segments) {
		r = add_gaps_in(gaps, file, layout, covered,
				(struct address_range){ segment->address, segment->address + segment->size });
		if (r < 0)
			return r;
	}
	return 0;
}

/* A function's cold part has a symbol too, but is entered with the frame already built. */
static int add_start(void *starts, const GElf_Sym *symbol, const char *name)
{
	if (GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE || strstr(name, ".cold"))
		return 0;
	return function_starts_add(starts, symbol->st_value);
}

/* A call in one gap can show where a function begins in another, so all starts are found first. */
static int derive_in_gaps(const struct elf_file *file, const struct gaps *gaps, struct derived_table *out)
{
	_cleanup_(function_starts_done) struct function_starts starts = {};
	enum isa isa = elf_file_isa(file);
	int r;

	if (gaps->n_bytes >= SYMBOLS_WORTH_READING_FROM) {
		r = elf_file_visit_code_symbols(file, add_start, &starts);
		if (r < 0)
			return r;
	}
	VEC_FOREACH(piece, &gaps->pieces) {
		r = code_flow_find_starts(*piece, isa, &starts);
		if (r < 0)
			return r;
	}
	VEC_FOREACH(piece, &gaps->pieces) {
		r = code_flow_derive(*piece, isa, &starts, out);
		if (r < 0)
			return r;
	}
	return 0;
}

int bare_code_derive(const struct elf_file *file, const struct elf_layout *layout, struct range_vec *covered,
		     struct derived_table *out)
{
	_cleanup_(gaps_done) struct gaps gaps = {};
	enum isa isa = elf_file_isa(file);
	int r;

	if (isa == ISA_OTHER)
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
	r = find_gaps(&gaps, file, layout, covered);
	if (r < 0)
		return r;
	r = derive_in_gaps(file, &gaps, out);
	if (r < 0)
		return r;
	return VEC_SORT_BY_KEY(&out->rows);
}
