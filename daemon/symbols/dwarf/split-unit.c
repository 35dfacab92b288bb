#include "daemon/symbols/dwarf/split-unit.h"

#include <dwarf.h>

#define RANGE_LISTS_HEADER_SIZE 12

enum part {
	INFO,
	ABBREVIATIONS,
	STRING_OFFSETS,
	RANGE_LISTS,
	STRINGS,
	ADDRESSES,
	RANGES,
	N_PARTS
};

static const struct {
	const char *name, *split_name; /* the last two parts are the program's */
	uint32_t column;               /* in a package's index, or 0 if all units share the section */
} parts[N_PARTS] = {
	[INFO] = { ".debug_info", ".debug_info.dwo", 1 },
	[ABBREVIATIONS] = { ".debug_abbrev", ".debug_abbrev.dwo", 3 },
	[STRING_OFFSETS] = { ".debug_str_offsets", ".debug_str_offsets.dwo", 6 },
	[RANGE_LISTS] = { ".debug_rnglists", ".debug_rnglists.dwo", 8 },
	[STRINGS] = { ".debug_str", ".debug_str.dwo", 0 },
	[ADDRESSES] = { ".debug_addr", NULL, 0 },
	[RANGES] = { ".debug_ranges", NULL, 0 },
};

struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[N_PARTS + 2]; /* after the null one, and before that of the names */
	char names[N_PARTS + 1][24];
};

void split_unit_done(struct split_unit *unit)
{
	dwarf_file_done(&unit->file);
	free(unit->headers);
	*unit = (struct split_unit){};
}

static bool is_unit_of_type(Dwarf_Die *die, uint8_t wanted, Dwarf_Half *ret_version, uint64_t *ret_id)
{
	uint8_t type;

	return dwarf_cu_info(die->cu, ret_version, &type, NULL, NULL, ret_id, NULL, NULL) == 0 && type == wanted;
}

bool unit_is_skeleton(Dwarf_Die *die)
{
	return is_unit_of_type(die, DW_UT_skeleton, NULL, NULL);
}

/* DWARF 5 has renumbered what was an extension of GNU's. */
static Dwarf_Attribute *find_either(Dwarf_Die *die, unsigned name, unsigned gnu_name, Dwarf_Attribute *ret)
{
	return dwarf_attr(die, name, ret) ?: dwarf_attr(die, gnu_name, ret);
}

char *skeleton_split_path(Dwarf_Die *skeleton)
{
	Dwarf_Attribute attribute;
	const char *name = dwarf_formstring(find_either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
	const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
	char *path;

	if (!name || !*name)
		return NULL;
	if (*name == '/' || !directory)
		return strdup(name);
	return asprintf(&path, "%s/%s", directory, name) < 0 ? NULL : path;
}

static struct cursor read_section(const struct elf_file *file, const char *name)
{
	return elf_section_cursor(elf_file_read_section(file, name));
}

/* A package may be too large to read whole. */
static struct cursor read_piece(const struct elf_file *file, const char *name, uint64_t offset, uint64_t size)
{
	GElf_Shdr header;
	Elf_Data *piece;

	if (!elf_file_find_section(file, name, &header))
		return (struct cursor){};
	if (header.sh_flags & SHF_COMPRESSED || offset + size > header.sh_size || header.sh_offset > INT64_MAX / 2)
		return cursor_slice(read_section(file, name), offset, size);
	piece = elf_getdata_rawchunk(file->elf, (int64_t)(header.sh_offset + offset), size, ELF_T_BYTE);
	return elf_section_cursor((struct elf_section){ .data = piece });
}

/* The index is a hash table from ids to rows, and two tables of a row for each unit and a column for each section. */
static int find_in_package(const struct elf_file *package, struct cursor index, uint64_t id,
			   struct cursor bytes[N_PARTS])
{
	struct cursor ids, rows, columns, offsets, sizes;
	uint64_t n_columns, n_units, n_slots, row = 0;

	cursor_u32(&index);
	n_columns = cursor_u32(&index);
	n_units = cursor_u32(&index);
	n_slots = cursor_u32(&index);
	ids = cursor_take_array(&index, n_slots, sizeof(uint64_t));
	rows = cursor_take_array(&index, n_slots, sizeof(uint32_t));
	columns = cursor_take_array(&index, n_columns, sizeof(uint32_t));
	offsets = cursor_take_array(&index, n_units, columns.left);
	sizes = cursor_take_array(&index, n_units, columns.left);
	while (row == 0 && rows.left > 0) {
		uint32_t next = cursor_u32(&rows);

		if (cursor_u64(&ids) == id)
			row = next;
	}
	if (index.failed || row == 0 || row > n_units)
		return -ENOENT;
	cursor_take_array(&offsets, row - 1, columns.left);
	cursor_take_array(&sizes, row - 1, columns.left);
	while (columns.left > 0) {
		uint32_t column = cursor_u32(&columns), offset = cursor_u32(&offsets), size = cursor_u32(&sizes);

		for (enum part part = 0; part < STRINGS; part++)
			if (parts[part].column == column && !bytes[part].at)
				bytes[part] = read_piece(package, parts[part].split_name, offset, size);
	}
	return 0;
}

static int find_split_parts(const struct elf_file *file, uint64_t id, struct cursor bytes[N_PARTS])
{
	struct cursor index = read_section(file, ".debug_cu_index");

	if (index.left > 0 && find_in_package(file, index, id, bytes) < 0)
		return -ENOENT;
	for (enum part part = 0; part <= STRINGS; part++)
		if (index.left == 0 || parts[part].column == 0)
			bytes[part] = read_section(file, parts[part].split_name);
	return bytes[INFO].left > 0 ? 0 : -ENOENT;
}

static struct cursor from_base(const struct dwarf_file *program, enum part part, Dwarf_Attribute *base)
{
	struct cursor bytes = read_section(&program->file, parts[part].name);
	Dwarf_Word offset = 0;

	(void)dwarf_formudata(base, &offset);
	cursor_take(&bytes, offset);
	return bytes;
}

/* Each section is one byte long until it is given its own. */
static void write_headers(struct headers *headers, const GElf_Ehdr *like, const struct cursor bytes[N_PARTS])
{
	headers->file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = like->e_machine,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct headers, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = N_PARTS + 2,
		.e_shstrndx = N_PARTS + 1,
	};
	for (enum part part = 0; part < N_PARTS; part++) {
		STRING_SET(headers->names[part + 1], parts[part].name);
		headers->sections[part + 1] = (Elf64_Shdr){
			.sh_name = (part + 1) * sizeof(*headers->names),
			.sh_type = bytes[part].left > 0 ? SHT_PROGBITS : SHT_NOBITS,
			.sh_size = 1,
		};
	}
	headers->sections[N_PARTS + 1] = (Elf64_Shdr){
		.sh_type = SHT_STRTAB,
		.sh_offset = offsetof(struct headers, names),
		.sh_size = sizeof(headers->names),
	};
}

static int assemble(struct split_unit *unit, const GElf_Ehdr *like, const struct cursor bytes[N_PARTS])
{
	_cleanup_(elf_file_done) struct elf_file file = {};
	int r;

	unit->headers = calloc(1, sizeof(struct headers));
	if (!unit->headers)
		return -ENOMEM;
	write_headers(unit->headers, like, bytes);
	r = elf_file_adopt(&file, elf_memory(unit->headers, sizeof(struct headers)));
	if (r < 0)
		return r;
	for (enum part part = 0; part < N_PARTS; part++)
		if (bytes[part].left > 0)
			section_replace_bytes(elf_getscn(file.elf, part + 1), (void *)bytes[part].at, bytes[part].left);
	return dwarf_file_open(&unit->file, &file);
}

int split_unit_open(struct split_unit *unit, const struct dwarf_file *program, Dwarf_Die *skeleton,
		    const struct elf_file *candidate)
{
	struct cursor bytes[N_PARTS] = {};
	Dwarf_Attribute base;
	uint64_t wanted, id;
	int r;

	if (!is_unit_of_type(skeleton, DW_UT_skeleton, NULL, &wanted) || find_split_parts(candidate, wanted, bytes) < 0)
		return -ENOENT;
	bytes[ADDRESSES] =
		from_base(program, ADDRESSES, find_either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base));
	bytes[RANGES] = from_base(program, RANGES, dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &base));
	unit->range_lists = bytes[RANGE_LISTS];
	(void)dwarf_lowpc(skeleton, &unit->base);
	r = assemble(unit, &candidate->header, bytes);
	for (Dwarf_CU *cu = NULL;
	     r == 0 && dwarf_get_units(unit->file.dwarf, cu, &cu, NULL, NULL, &unit->die, NULL) == 0;)
		if (is_unit_of_type(&unit->die, DW_UT_split_compile, &unit->version, &id) && id == wanted)
			return 0;
	split_unit_done(unit);
	return -ENOENT;
}

/* 0 if there is none. */
static ptrdiff_t find_range_list(const struct split_unit *unit, Dwarf_Attribute *ranges)
{
	struct cursor offsets = unit->range_lists;
	Dwarf_Word value;

	if (dwarf_formudata(ranges, &value) < 0 || value > INT32_MAX)
		return 0;
	if (dwarf_whatform(ranges) != DW_FORM_rnglistx)
		return (ptrdiff_t)value;
	cursor_take(&offsets, RANGE_LISTS_HEADER_SIZE + value * sizeof(uint32_t));
	value = cursor_u32(&offsets);
	return offsets.failed ? 0 : RANGE_LISTS_HEADER_SIZE + (ptrdiff_t)value;
}

ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t next, Dwarf_Addr *base,
			    Dwarf_Addr *start, Dwarf_Addr *end)
{
	Dwarf_Attribute ranges;

	if (next != 0 || !dwarf_attr(die, DW_AT_ranges, &ranges))
		return dwarf_ranges(die, next, base, start, end);
	if (unit->version >= 5) {
		next = find_range_list(unit, &ranges);
		*base = unit->base;
		return next == 0 ? 0 : dwarf_ranges(die, next, base, start, end);
	}
	/* Here 0 can be a list's offset, so libdw must begin. Every range is relative, to 0 unless the list sets a
	 * base. */
	next = dwarf_ranges(die, 0, base, start, end);
	if (next > 0 && *base == 0) {
		*base = unit->base;
		*start += unit->base;
		*end += unit->base;
	}
	return next;
}
