#include <dwarf.h>
#include <sys/mman.h>

#include "daemon/image/dwarf-index.h"
#include "tests/unit/support/test.h"

/* As long as a chunk of the heap, so that no zero follows by chance. */
#define NAME "a_name_that_has_no_end__"

static const char section_names[] = "\0.debug_abbrev\0.debug_info\0.debug_str\0.shstrtab";

static Elf_Scn *add_section(Elf *elf, const char *name, uint32_t type, const void *bytes, size_t size)
{
	const char *entry = memmem(section_names, sizeof(section_names), name, strlen(name));
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = must(elf_newdata(section));

	data->d_buf = (void *)bytes;
	data->d_size = size;
	gelf_update_shdr(section, &(GElf_Shdr){ .sh_name = (uint32_t)(entry - section_names), .sh_type = type });
	return section;
}

/* One unit with one function, both at 0x1000. The function's name is the last thing in its section. */
static void write_program(int fd, uint8_t name_form)
{
	/* clang-format off */
	const uint8_t abbreviations[] = {
		1, DW_TAG_compile_unit, true, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data1, 0, 0,
		2, DW_TAG_subprogram, false, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data1,
		DW_AT_name, name_form, 0, 0, 0,
	};
	/* clang-format on */
	struct __attribute__((packed)) {
		uint32_t size;
		uint16_t version;
		uint32_t abbreviations;
		uint8_t address_size;
		struct __attribute__((packed)) {
			uint8_t abbreviation;
			uint32_t start;
			uint8_t size;
		} entries[2];
		char name[33];
	} unit = { sizeof(unit) - sizeof(unit.size), 4, 0, 4, { { 1, 0x1000, 16 }, { 2, 0x1000, 16 } }, "" };
	Elf *elf = must(elf_begin(fd, ELF_C_WRITE, NULL));
	Elf64_Ehdr *header = must(elf64_newehdr(elf));

	if (name_form == DW_FORM_string)
		memcpy(unit.name, NAME "_anywhere", sizeof(unit.name));
	add_section(elf, ".debug_abbrev", SHT_PROGBITS, abbreviations, sizeof(abbreviations));
	add_section(elf, ".debug_info", SHT_PROGBITS, &unit, sizeof(unit));
	add_section(elf, ".debug_str", SHT_PROGBITS, NAME, strlen(NAME));
	header->e_shstrndx =
		(uint16_t)elf_ndxscn(add_section(elf, ".shstrtab", SHT_STRTAB, section_names, sizeof(section_names)));
	header->e_type = ET_EXEC;
	header->e_version = EV_CURRENT;
	assert_true(elf_update(elf, ELF_C_WRITE) > 0);
	elf_end(elf);
}

static void assert_function_is(uint8_t name_form, const char *name)
{
	_cleanup_close_ int fd = memfd_create("program", MFD_CLOEXEC);
	struct source_level levels[INLINE_DEPTH_MAX];
	struct dwarf_index *index;
	struct elf_file file;

	elf_version(EV_CURRENT);
	write_program(fd, name_form);
	assert_ok(elf_file_open(&file, fd));
	assert_ok(dwarf_index_new(&file, &(struct elf_file){}, &index));
	assert_int_equal(dwarf_index_find(index, 0x1008, levels), 1);
	assert_string_equal(levels[0].function, name);
	dwarf_index_free(index);
}

static void a_name_ends_with_its_section(void **state)
{
	assert_function_is(DW_FORM_strp, NAME);
	assert_function_is(DW_FORM_string, NAME "_anywhere");
}

RUN_TESTS(TEST(a_name_ends_with_its_section));
