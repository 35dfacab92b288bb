#include "daemon/symbols/dwarf/dwarf-file.h"

#include <zstd.h>

/* ELFCOMPRESS_ZSTD, which older headers lack. */
#define COMPRESSED_WITH_ZSTD 2

void dwarf_file_done(struct dwarf_file *dwarf_file)
{
	dwarf_end(dwarf_file->dwarf);
	elf_file_done(&dwarf_file->file);
	VEC_FOREACH(buffer, &dwarf_file->buffers)
		free(*buffer);
	buffer_vec_done(&dwarf_file->buffers);
	*dwarf_file = (struct dwarf_file){};
}

/* NULL if it cannot be read. */
static const char *section_name(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *ret_header)
{
	if (!gelf_getshdr(section, ret_header))
		return NULL;
	return elf_strptr(file->elf, file->section_names, ret_header->sh_name);
}

/* libdw reads and inflates every section that it knows, though those about variables and macros are the larger part. */
static void hide_unneeded_sections(const struct elf_file *file)
{
	static const char *const unneeded[] = { "_loc",   "_loclists", "_macro",   "_macinfo",
						"_frame", "_aranges",  "_pubnames" };
	GElf_Shdr header;

	ELF_FOREACH_SECTION(section, file) {
		const char *name = section_name(file, section, &header);

		ARRAY_FOREACH(suffix, unneeded)
			if (name && strstr(name, "debug_") && endswith(name, *suffix)) {
				header.sh_type = SHT_NOBITS;
				gelf_update_shdr(section, &header);
			}
	}
}

/* libelf describes a section's bytes twice. libdw 0.188 reads the translated ones, and 0.192 the raw ones. */
void section_replace_bytes(Elf_Scn *section, void *bytes, size_t size)
{
	Elf_Data *descriptions[] = { elf_getdata(section, NULL), elf_rawdata(section, NULL) };

	ARRAY_FOREACH(description, descriptions) {
		Elf_Data *data = *description;

		if (!data)
			continue;
		data->d_buf = bytes;
		data->d_size = size;
		data->d_type = ELF_T_BYTE;
	}
}

/* libelf 0.188 knows only zlib. A section that cannot be inflated stays as it is, and libdw ignores it. */
static void inflate_zstd(struct dwarf_file *dwarf_file, Elf_Scn *section)
{
	const struct elf_file *file = &dwarf_file->file;
	_cleanup_free_ void *bytes = NULL;
	GElf_Chdr compression;
	struct cursor packed;
	GElf_Shdr header;
	Elf_Data *data;

	if (!gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS || !gelf_getchdr(section, &compression) ||
	    compression.ch_type != COMPRESSED_WITH_ZSTD || buffer_vec_reserve(&dwarf_file->buffers, 1) < 0)
		return;
	data = elf_getdata(section, NULL);
	packed = elf_section_cursor((struct elf_section){ .data = data });
	cursor_take(&packed, gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT));
	bytes = malloc(compression.ch_size);
	if (!bytes || packed.failed ||
	    ZSTD_decompress(bytes, compression.ch_size, packed.at, packed.left) != compression.ch_size)
		return;
	section_replace_bytes(section, bytes, compression.ch_size);
	header.sh_size = compression.ch_size;
	header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
	gelf_update_shdr(section, &header);
	buffer_vec_push(&dwarf_file->buffers, TAKE_PTR(bytes));
}

/* libdw 0.188 lets a string run on beyond its section, into what the worker has read of other files. */
static int end_strings(struct dwarf_file *dwarf_file, Elf_Scn *section)
{
	const struct elf_file *file = &dwarf_file->file;
	GElf_Shdr header;
	const char *name = section_name(file, section, &header);
	bool has_strings = name && strstr(name, "debug_") &&
			   (strstr(name, "_str") || strstr(name, "_info") || strstr(name, "_types"));
	Elf_Data *data = has_strings ? elf_getdata(section, NULL) : NULL;
	struct cursor bytes = elf_section_cursor((struct elf_section){ .data = data });
	char *ended;

	if (!data || bytes.left == 0 || bytes.at[bytes.left - 1] == '\0')
		return 0;
	if (buffer_vec_reserve(&dwarf_file->buffers, 1) < 0)
		return -ENOMEM;
	ended = calloc(1, bytes.left + 1);
	if (!ended)
		return -ENOMEM;
	memcpy(ended, bytes.at, bytes.left);
	section_replace_bytes(section, ended, bytes.left);
	dwarf_file->n_bytes += bytes.left;
	return buffer_vec_push(&dwarf_file->buffers, ended);
}

int dwarf_file_forget_parsed(struct dwarf_file *dwarf_file)
{
	dwarf_end(dwarf_file->dwarf);
	dwarf_file->dwarf = dwarf_begin_elf(dwarf_file->file.elf, DWARF_C_READ, NULL);
	return dwarf_file->dwarf ? 0 : -ENODATA;
}

int dwarf_file_open(struct dwarf_file *dwarf_file, struct elf_file *taken)
{
	const struct elf_file *file = &dwarf_file->file;
	GElf_Shdr header;
	int r;

	dwarf_file->file = TAKE(*taken, (struct elf_file){});
	hide_unneeded_sections(file);
	ELF_FOREACH_SECTION(section, file)
		inflate_zstd(dwarf_file, section);
	r = dwarf_file_forget_parsed(dwarf_file);
	ELF_FOREACH_SECTION(section, file) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS && !(header.sh_flags & SHF_ALLOC))
			dwarf_file->n_bytes += header.sh_size;
		if (r == 0)
			r = end_strings(dwarf_file, section);
	}
	elf_cntl(file->elf, ELF_C_FDDONE);
	return r;
}
