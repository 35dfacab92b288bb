#include "daemon/image/dwarf-index.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <zstd.h>

#include "common/sort.h"
#include "daemon/image/demangle.h"

#define NESTING_MAX 32

/* ELFCOMPRESS_ZSTD, which older headers lack. */
#define COMPRESSED_WITH_ZSTD 2

/* libdw's own tables, for each unit that has been asked about. */
#define UNIT_BYTES (256 * KIB)

struct span {
	struct address_range range;
	uint64_t subject; /* a unit's index, or a function's offset */
};

DEFINE_VEC(span_vec, struct span);

struct unit {
	Dwarf_Die die;
	bool is_indexed;
	uint64_t dropped_end; /* the lines of functions that the linker dropped lie below this, among the real ones */
	struct span_vec functions;
};

DEFINE_VEC(unit_vec, struct unit);

DEFINE_VEC(buffer_vec, void *);
DEFINE_HASH(scope_hash, uint64_t, uint64_t);
DEFINE_HASH(name_hash, uint64_t, char *);

struct dwarf_index {
	struct elf_file file, shared_file;
	Dwarf *dwarf, *shared;
	struct buffer_vec inflated;
	struct unit_vec units;
	struct span_vec unit_spans;
	size_t n_bytes;

	/* By offset, for C++ functions that have no mangled name. */
	struct scope_hash parents;
	struct name_hash full_names;
};

void dwarf_index_free(struct dwarf_index *index)
{
	if (!index)
		return;
	VEC_FOREACH(unit, &index->units)
		span_vec_done(&unit->functions);
	HASH_FOREACH(slot, &index->full_names)
		free(slot->value);
	name_hash_done(&index->full_names);
	scope_hash_done(&index->parents);
	unit_vec_done(&index->units);
	span_vec_done(&index->unit_spans);
	dwarf_end(index->dwarf);
	dwarf_end(index->shared);
	elf_file_done(&index->file);
	elf_file_done(&index->shared_file);
	VEC_FOREACH(buffer, &index->inflated)
		free(*buffer);
	buffer_vec_done(&index->inflated);
	free(index);
}

DEFINE_CLEANUP(struct dwarf_index *, dwarf_index_free);

size_t dwarf_index_bytes(const struct dwarf_index *index)
{
	return index->n_bytes + scope_hash_bytes(&index->parents);
}

/* libdw reads and inflates every section that it knows, though those about variables and macros are the larger part. */
static void hide_unneeded_sections(const struct elf_file *file)
{
	static const char *const unneeded[] = { "_loc",   "_loclists", "_macro",   "_macinfo",
						"_frame", "_aranges",  "_pubnames" };
	GElf_Shdr header;

	ELF_FOREACH_SECTION(section, file) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(file->elf, file->section_names, header.sh_name)
					   : NULL;

		ARRAY_FOREACH(suffix, unneeded)
			if (name && strstr(name, "debug_") && endswith(name, *suffix)) {
				header.sh_type = SHT_NOBITS;
				gelf_update_shdr(section, &header);
			}
	}
}

/* libelf 0.188 knows only zlib. A section that cannot be inflated stays as it is, and libdw ignores it. */
static void inflate_zstd(struct dwarf_index *index, const struct elf_file *file, Elf_Scn *section)
{
	_cleanup_free_ void *bytes = NULL;
	GElf_Chdr compression;
	struct cursor packed;
	GElf_Shdr header;
	Elf_Data *data;

	if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS || !gelf_getchdr(section, &compression) ||
	    compression.ch_type != COMPRESSED_WITH_ZSTD || buffer_vec_reserve(&index->inflated, 1) < 0)
		return;
	data = elf_getdata(section, NULL);
	packed = elf_section_cursor((struct elf_section){ .data = data });
	cursor_take(&packed, gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT));
	bytes = malloc(compression.ch_size);
	if (!bytes || packed.failed ||
	    ZSTD_decompress(bytes, compression.ch_size, packed.at, packed.left) != compression.ch_size)
		return;
	data->d_buf = bytes;
	data->d_size = header.sh_size = compression.ch_size;
	data->d_type = ELF_T_BYTE;
	header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
	gelf_update_shdr(section, &header);
	buffer_vec_push(&index->inflated, TAKE_PTR(bytes));
}

/* libdw 0.188 lets a string run on beyond its section, into what the worker has read of other files. */
static int end_strings(struct dwarf_index *index, const struct elf_file *file, Elf_Scn *section)
{
	GElf_Shdr header;
	const char *name =
		gelf_getshdr(section, &header) ? elf_strptr(file->elf, file->section_names, header.sh_name) : NULL;
	bool has_strings = name && strstr(name, "debug_") &&
			   (strstr(name, "_str") || strstr(name, "_info") || strstr(name, "_types"));
	Elf_Data *data = has_strings ? elf_getdata(section, NULL) : NULL;
	struct cursor bytes = elf_section_cursor((struct elf_section){ .data = data });
	char *ended;

	if (!data || bytes.left == 0 || bytes.at[bytes.left - 1] == '\0')
		return 0;
	if (buffer_vec_reserve(&index->inflated, 1) < 0 || !(ended = calloc(1, bytes.left + 1)))
		return -ENOMEM;
	data->d_buf = memcpy(ended, bytes.at, bytes.left);
	index->n_bytes += bytes.left;
	return buffer_vec_push(&index->inflated, ended);
}

static Dwarf *begin(struct dwarf_index *index, const struct elf_file *file)
{
	Dwarf *dwarf;
	GElf_Shdr header;

	hide_unneeded_sections(file);
	ELF_FOREACH_SECTION(section, file)
		inflate_zstd(index, file, section);
	dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	ELF_FOREACH_SECTION(section, file)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS && !(header.sh_flags & SHF_ALLOC))
			index->n_bytes += header.sh_size;
	ELF_FOREACH_SECTION(section, file)
		if (dwarf && end_strings(index, file, section) < 0)
			dwarf_end(TAKE_PTR(dwarf));
	elf_cntl(file->elf, ELF_C_FDDONE);
	return dwarf;
}

/* A linker leaves the functions that it has dropped at address 0 or 1. */
static int add_spans(struct unit *unit, struct span_vec *spans, Dwarf_Die *die, uint64_t subject)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
		if (start <= 1)
			unit->dropped_end = MAX(unit->dropped_end, end + 1);
		else if (start < end && span_vec_push(spans, (struct span){ { start, end }, subject }) < 0)
			return -ENOMEM;
	return 0;
}

static int index_units(struct dwarf_index *index)
{
	Dwarf_Die die;

	for (Dwarf_CU *cu = NULL; dwarf_get_units(index->dwarf, cu, &cu, NULL, NULL, &die, NULL) == 0;) {
		struct unit unit = { .die = die };

		if (add_spans(&unit, &index->unit_spans, &die, index->units.n) < 0 ||
		    unit_vec_push(&index->units, unit) < 0)
			return -ENOMEM;
	}
	return VEC_SORT_BY_KEY(&index->unit_spans);
}

int dwarf_index_new(struct elf_file *file, struct elf_file *shared, struct dwarf_index **ret)
{
	_cleanup_(dwarf_index_freep) struct dwarf_index *index = calloc(1, sizeof(*index));
	int r;

	if (!index)
		return -ENOMEM;
	index->file = TAKE(*file, (struct elf_file){});
	index->shared_file = TAKE(*shared, (struct elf_file){});
	index->dwarf = begin(index, &index->file);
	if (!index->dwarf)
		return -ENODATA;
	if (index->shared_file.elf) {
		index->shared = begin(index, &index->shared_file);
		if (!index->shared)
			return -ENODATA;
		dwarf_setalt(index->dwarf, index->shared);
	}
	r = index_units(index);
	if (r == 0)
		*ret = TAKE_PTR(index);
	return r;
}

#define DIE_FOREACH_CHILD(child, parent)                                                                               \
	for (int end_ = dwarf_child(parent, &(child)); end_ == 0; end_ = dwarf_siblingof(&(child), &(child)))

static const char *string_of(Dwarf_Die *die, unsigned name)
{
	return dwarf_formstring(dwarf_attr_integrate(die, name, &(Dwarf_Attribute){}));
}

/* A C function's linkage name is only an internal alias. */
static const char *mangled_name_of(Dwarf_Die *function)
{
	const char *linkage = string_of(function, DW_AT_linkage_name) ?: string_of(function, DW_AT_MIPS_linkage_name);

	return linkage && (startswith(linkage, "_Z") || startswith(linkage, "_R")) ? linkage : NULL;
}

static bool is_scope(int tag)
{
	return tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
	       tag == DW_TAG_lexical_block || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
	       tag == DW_TAG_union_type;
}

/* gcc describes a lambda's code inside its class, inside the function that holds it. */
static int index_functions(struct dwarf_index *index, struct unit *unit, Dwarf_Die *parent, unsigned nesting)
{
	Dwarf_Die child;
	int r = 0;

	DIE_FOREACH_CHILD(child, parent)
	{
		int tag = dwarf_tag(&child);

		if (r < 0 || !is_scope(tag) || nesting == NESTING_MAX)
			continue;
		if (nesting > 0 && !dwarf_hasattr(&child, DW_AT_linkage_name) &&
		    dwarf_srclang(&unit->die) != DW_LANG_C11 && dwarf_srclang(&unit->die) != DW_LANG_C99)
			r = scope_hash_put(&index->parents, dwarf_dieoffset(&child), dwarf_dieoffset(parent));
		if (tag == DW_TAG_subprogram)
			r = r ?: add_spans(unit, &unit->functions, &child, dwarf_dieoffset(&child));
		r = r ?: index_functions(index, unit, &child, nesting + 1);
	}
	return r;
}

static const struct span *span_at(const struct span_vec *spans, uint64_t address)
{
	size_t n_before = VEC_PARTITION(span, spans, span->range.start <= address);

	return n_before > 0 && range_has(spans->items[n_before - 1].range, address) ? &spans->items[n_before - 1]
										    : NULL;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute link;

	for (int i = 0; i < 4; i++)
		if (dwarf_attr(&die, DW_AT_abstract_origin, &link) || dwarf_attr(&die, DW_AT_specification, &link))
			dwarf_formref_die(&link, &die);
	return die;
}

static void print_scope(struct dwarf_index *index, Dwarf_Die scope, unsigned nesting, FILE *out)
{
	const char *mangled = mangled_name_of(&scope), *name = string_of(&scope, DW_AT_name);
	_cleanup_free_ char *demangled = mangled ? demangle(mangled) : NULL;
	const uint64_t *parent_offset;
	Dwarf_Die parent;

	scope = declaration_of(scope);
	parent_offset = dwarf_cu_getdwarf(scope.cu) == index->dwarf
				? scope_hash_get(&index->parents, dwarf_dieoffset(&scope))
				: NULL;
	if (!demangled && parent_offset && nesting < NESTING_MAX && dwarf_offdie(index->dwarf, *parent_offset, &parent))
		print_scope(index, parent, nesting + 1, out);
	if (dwarf_tag(&scope) != DW_TAG_lexical_block)
		fprintf(out, "%s%s", demangled ?: name ?: dwarf_tag(&scope) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}", nesting > 0 ? "::" : "");
}

/* gcc gives no mangled name to a function that only one unit can see, and a lambda would be just "operator()". */
static const char *name_of(struct dwarf_index *index, Dwarf_Die *function)
{
	const char *mangled = mangled_name_of(function), *name = string_of(function, DW_AT_name);
	Dwarf_Die declaration = declaration_of(*function);
	FILE *out;
	char **full_name;
	size_t size;

	if (mangled || !name || dwarf_cu_getdwarf(declaration.cu) != index->dwarf ||
	    !scope_hash_get(&index->parents, dwarf_dieoffset(&declaration)))
		return mangled ?: name;
	full_name = name_hash_ensure(&index->full_names, dwarf_dieoffset(&declaration));
	if (full_name && !*full_name && (out = open_memstream(full_name, &size))) {
		print_scope(index, declaration, 0, out);
		fclose(out);
	}
	return full_name && *full_name ? *full_name : name;
}

static bool find_inlined(Dwarf_Die *scope, uint64_t address, unsigned nesting, Dwarf_Die *ret)
{
	Dwarf_Die child;

	DIE_FOREACH_CHILD(child, scope)
	{
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) > 0) {
			*ret = child;
			return true;
		}
		if (tag == DW_TAG_lexical_block && nesting < NESTING_MAX &&
		    find_inlined(&child, address, nesting + 1, ret))
			return true;
	}
	return false;
}

static void set_call_site(struct source_level *caller, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Word file, line = 0;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &(Dwarf_Attribute){}), &file) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		caller->file = dwarf_filesrc(files, file, NULL, NULL);
	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &(Dwarf_Attribute){}), &line);
	caller->line = (uint32_t)line;
}

static struct unit *unit_at(struct dwarf_index *index, uint64_t address)
{
	const struct span *span = span_at(&index->unit_spans, address);
	struct unit *unit = span ? &index->units.items[span->subject] : NULL;

	if (unit && !TAKE(unit->is_indexed, true)) {
		if ((index_functions(index, unit, &unit->die, 0) ?: VEC_SORT_BY_KEY(&unit->functions)) < 0)
			span_vec_done(&unit->functions);
		index->n_bytes += UNIT_BYTES;
	}
	return unit;
}

size_t dwarf_index_find(struct dwarf_index *index, uint64_t address, struct source_level out[INLINE_DEPTH_MAX])
{
	struct unit *unit = unit_at(index, address);
	const struct span *function = unit ? span_at(&unit->functions, address) : NULL;
	Dwarf_Line *row = unit && address >= unit->dropped_end ? dwarf_getsrc_die(&unit->die, address) : NULL;
	Dwarf_Die scope, inlined;
	size_t n = 1;
	int line = 0;

	out[0] = (struct source_level){};
	if (function && dwarf_offdie(index->dwarf, function->subject, &scope)) {
		out[0].function = name_of(index, &scope);
		for (; find_inlined(&scope, address, 0, &inlined); scope = inlined) {
			set_call_site(&out[n - 1], &unit->die, &inlined);
			out[n] = (struct source_level){ .function = name_of(index, &inlined) };
			/* The line would be of a function that is not shown. */
			if (!out[n].function || !*out[n].function || n + 1 == INLINE_DEPTH_MAX)
				return n;
			n++;
		}
	}
	if (row && dwarf_lineno(row, &line) == 0) {
		out[n - 1].file = dwarf_linesrc(row, NULL, NULL);
		out[n - 1].line = (uint32_t)line;
	}
	return row || function ? n : 0;
}
