#include "daemon/symbols/elf/unwind-tables.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <sys/mman.h>

#define TABLE_SIZE_MAX (256 * MIB)

DEFINE_CLEANUP(Elf *, elf_end);

/* A DW_EH_PE_* number. `address` is where it lies in the image. */
static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, uint64_t address, bool is_64_bit)
{
	uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? address : 0;

	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return base + (is_64_bit ? cursor_u64(cursor) : cursor_u32(cursor));
	case DW_EH_PE_udata4:
		return base + cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return base + (uint64_t)(int32_t)cursor_u32(cursor);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return base + cursor_u64(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

static bool is_64_bit(const struct elf_file *file)
{
	return elf_file_word_size(file) == 8;
}

/* Without section headers the table's size is unknown, but it has a terminator. */
static struct elf_section rest_of_segment(const struct elf_file *file, uint64_t address)
{
	GElf_Phdr segment;

	for (size_t i = 0; i < file->n_segments && gelf_getphdr(file->elf, (int)i, &segment); i++) {
		uint64_t skipped = address - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && skipped < segment.p_filesz)
			return (struct elf_section){
				elf_getdata_rawchunk(file->elf, (int64_t)(segment.p_offset + skipped),
						     MIN(segment.p_filesz - skipped, TABLE_SIZE_MAX), ELF_T_BYTE),
				address,
			};
	}
	return (struct elf_section){};
}

static void find_through_segments(struct unwind_tables *tables)
{
	const struct elf_file *file = tables->file;
	struct cursor header;
	GElf_Phdr segment;
	uint64_t address;
	uint8_t encoding;

	if (!elf_file_find_segment(file, PT_GNU_EH_FRAME, &segment))
		return;
	tables->eh_frame_hdr = (struct elf_section){
		elf_getdata_rawchunk(file->elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_BYTE),
		segment.p_vaddr,
	};
	/* A version, the encodings of the three fields, and then the first of them: where the table is. */
	header = elf_section_cursor(tables->eh_frame_hdr);
	cursor_u8(&header);
	encoding = cursor_u8(&header);
	cursor_u16(&header);
	address = read_encoded(&header, encoding, segment.p_vaddr + 4, is_64_bit(file));
	if (!header.failed)
		tables->eh_frame = rest_of_segment(file, address);
}

struct unwind_tables unwind_tables_find(const struct elf_file *file)
{
	struct unwind_tables tables = {
		.file = file,
		.eh_frame = elf_file_read_section(file, ".eh_frame"),
		.eh_frame_hdr = elf_file_read_section(file, ".eh_frame_hdr"),
		.debug_frame = elf_file_read_section(file, ".debug_frame"),
	};

	if (!tables.eh_frame.data)
		find_through_segments(&tables);
	return tables;
}

static const char section_names[] = "\0.eh_frame_hdr\0.eh_frame\0.debug_frame\0" DERIVED_SECTION "\0.shstrtab";

static Elf_Scn *add_section(Elf *elf, const char *name, uint32_t type, struct cursor bytes, uint64_t address)
{
	const char *name_entry = memmem(section_names, sizeof(section_names), name, strlen(name) + 1);
	GElf_Shdr header = { .sh_name = (uint32_t)(name_entry - section_names), .sh_type = type, .sh_addr = address };
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = elf_newdata(section);

	if (!data || !gelf_update_shdr(section, &header))
		return NULL;
	data->d_buf = (void *)bytes.at;
	data->d_size = bytes.left;
	data->d_align = sizeof(uint64_t);
	return section;
}

static bool add_table(Elf *elf, const char *name, struct elf_section table)
{
	struct cursor bytes = elf_section_cursor(table);

	return bytes.left > 0 && bytes.left <= TABLE_SIZE_MAX &&
	       add_section(elf, name, SHT_PROGBITS, bytes, table.address);
}

/* lld 14 misplaces the entries for code that lies below the index. Without an index, libdw searches the table. */
static bool is_out_of_order(struct cursor index)
{
	struct cursor encodings = cursor_take(&index, 4);
	int32_t last = INT32_MIN;

	if (encodings.failed || encodings.at[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return false;
	read_encoded(&index, encodings.at[1], 0, true);
	for (uint64_t n = read_encoded(&index, encodings.at[2], 0, true); n > 0 && !index.failed; n--) {
		int32_t start = (int32_t)cursor_u64(&index);

		if (start < last)
			return true;
		last = start;
	}
	return false;
}

int unwind_tables_copy(const struct unwind_tables *tables, const struct derived_table *derived)
{
	const GElf_Ehdr *original = &tables->file->header;
	GElf_Ehdr header = { .e_type = original->e_type, .e_machine = original->e_machine, .e_version = EV_CURRENT };
	_cleanup_close_ int fd = memfd_create("profd-unwind-tables", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	_cleanup_(elf_endp) Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
	bool has_eh_frame, has_debug_frame;

	if (!gelf_newehdr(elf, original->e_ident[EI_CLASS]))
		return -ENOMEM;
	/* The header's index is of no use without its table, and libdw stops looking at the table. */
	if (tables->eh_frame.data && !is_out_of_order(elf_section_cursor(tables->eh_frame_hdr)))
		add_table(elf, ".eh_frame_hdr", tables->eh_frame_hdr);
	has_eh_frame = add_table(elf, ".eh_frame", tables->eh_frame);
	has_debug_frame = add_table(elf, ".debug_frame", tables->debug_frame);
	if (derived->rows.n > 0)
		add_section(elf, DERIVED_SECTION, SHT_PROGBITS,
			    cursor_over(derived->rows.items, derived->rows.n * sizeof(*derived->rows.items)),
			    derived->base);
	else if (!has_eh_frame && !has_debug_frame)
		return -ENODATA;

	memcpy(header.e_ident, original->e_ident, EI_NIDENT);
	header.e_shstrndx = (uint16_t)elf_ndxscn(
		add_section(elf, ".shstrtab", SHT_STRTAB, cursor_over(section_names, sizeof(section_names)), 0));
	if (!gelf_update_ehdr(elf, &header) || elf_update(elf, ELF_C_WRITE) < 0)
		return -EIO;
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
		return negative_errno();
	return TAKE_FD(fd);
}

/* The augmentation string lists what its data holds, in order. 'R' is how the entries write addresses. */
static uint8_t address_encoding(const Dwarf_CIE *cie, bool wide)
{
	struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);

	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			return cursor_u8(&data);
		if (*letter == 'L')
			cursor_u8(&data);
		if (*letter == 'P')
			read_encoded(&data, cursor_u8(&data), 0, wide);
	}
	return DW_EH_PE_absptr;
}

static int list_functions(const struct elf_file *file, struct elf_section table, bool is_eh_frame,
			  struct range_vec *out)
{
	struct cursor bytes = elf_section_cursor(table);
	Dwarf_Off cie_offset = (Dwarf_Off)-1, next, unused;
	Dwarf_CFI_Entry entry, cie;
	uint8_t encoding = 0;

	for (Dwarf_Off offset = 0; offset < bytes.left && dwarf_next_cfi(file->header.e_ident, table.data, is_eh_frame,
									 offset, &next, &entry) == 0;
	     offset = next) {
		struct address_range range;
		struct cursor fields;

		if (dwarf_cfi_cie_p(&entry))
			continue;
		if (entry.fde.CIE_pointer != cie_offset) {
			if (dwarf_next_cfi(file->header.e_ident, table.data, is_eh_frame, entry.fde.CIE_pointer,
					   &unused, &cie) != 0 ||
			    !dwarf_cfi_cie_p(&cie))
				continue;
			cie_offset = entry.fde.CIE_pointer;
			encoding = address_encoding(&cie.cie, is_64_bit(file));
		}
		fields = cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
		range.start = read_encoded(&fields, encoding, table.address + (uint64_t)(entry.fde.start - bytes.at),
					   is_64_bit(file));
		range.end = range.start + read_encoded(&fields, encoding & 0x0f, 0, is_64_bit(file));
		if (!fields.failed && range.start < range.end && range_vec_push(out, range) < 0)
			return -ENOMEM;
	}
	return 0;
}

int unwind_tables_list_functions(const struct unwind_tables *tables, struct range_vec *out)
{
	int r = list_functions(tables->file, tables->eh_frame, true, out);

	if (r < 0)
		return r;
	return list_functions(tables->file, tables->debug_frame, false, out);
}
