#include <dwarf.h>
#include <elfutils/version.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "daemon/symbols/dwarf/dwarf-index.h"
#include "tests/unit/support/test.h"

/* As long as a chunk of the heap, so that no zero follows by chance. */
#define NAME "a_name_that_has_no_end__"

#define DIE_FOREACH_CHILD(child, parent)                                                                               \
	for (int end_ = dwarf_child(parent, &(child)); end_ == 0; end_ = dwarf_siblingof(&(child), &(child)))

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

static void write_sections(int fd, struct cursor abbreviations, struct cursor info)
{
	Elf *elf = must(elf_begin(fd, ELF_C_WRITE, NULL));
	Elf64_Ehdr *header = must(elf64_newehdr(elf));

	add_section(elf, ".debug_abbrev", SHT_PROGBITS, abbreviations.at, abbreviations.left);
	add_section(elf, ".debug_info", SHT_PROGBITS, info.at, info.left);
	add_section(elf, ".debug_str", SHT_PROGBITS, NAME, strlen(NAME));
	header->e_shstrndx =
		(uint16_t)elf_ndxscn(add_section(elf, ".shstrtab", SHT_STRTAB, section_names, sizeof(section_names)));
	header->e_type = ET_EXEC;
	header->e_version = EV_CURRENT;
	assert_true(elf_update(elf, ELF_C_WRITE) > 0);
	elf_end(elf);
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

	if (name_form == DW_FORM_string)
		memcpy(unit.name, NAME "_anywhere", sizeof(unit.name));
	write_sections(fd, cursor_over(abbreviations, sizeof(abbreviations)), cursor_over(&unit, sizeof(unit)));
}

static struct dwarf_index *index_of(int fd)
{
	struct dwarf_index *index;
	struct elf_file file;

	assert_ok(elf_file_open(&file, fd));
	assert_ok(dwarf_index_new(&file, &(struct elf_file){}, &index));
	return index;
}

static void assert_function_is(uint8_t name_form, const char *name)
{
	_cleanup_close_ int fd = memfd_create("program", MFD_CLOEXEC);
	struct source_level levels[INLINE_DEPTH_MAX];
	struct dwarf_index *index;

	elf_version(EV_CURRENT);
	write_program(fd, name_form);
	index = index_of(fd);
	assert_int_equal(dwarf_index_find(index, 0x1008, (struct split_files){}, levels), 1);
	assert_string_equal(levels[0].function ?: "", name);
	dwarf_index_free(index);
}

static void a_name_ends_with_its_section(void **state)
{
	/* Newer versions of libdw refuse such a name themselves. */
	assert_function_is(DW_FORM_strp, _ELFUTILS_PREREQ(0, 189) ? "" : NAME);
	assert_function_is(DW_FORM_string, NAME "_anywhere");
}

static void siblings_that_are_also_children_are_read_once(void **state)
{
	/* clang-format off */
	const uint8_t abbreviations[] = {
		1, DW_TAG_compile_unit, true, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data1, 0, 0,
		2, DW_TAG_subprogram, true, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_data1, 0, 0,
		3, DW_TAG_inlined_subroutine, true, DW_AT_sibling, DW_FORM_ref1, 0, 0, 0,
	};
	uint8_t unit[96] = {
		sizeof(unit) - 4, 0, 0, 0, 4, 0, 0, 0, 0, 0, 4,
		1, 0, 0x10, 0, 0, 16,
		2, 0, 0x10, 0, 0, 16,
	};
	/* clang-format on */
	_cleanup_close_ int fd = memfd_create("program", MFD_CLOEXEC);
	struct source_level levels[INLINE_DEPTH_MAX];
	struct dwarf_index *index;

	for (size_t offset = 23; offset < 23 + 2 * 18; offset += 2)
		memcpy(unit + offset, (uint8_t[]){ 3, (uint8_t)(offset + 2) }, 2);
	write_sections(fd, cursor_over(abbreviations, sizeof(abbreviations)), cursor_over(unit, sizeof(unit)));
	index = index_of(fd);
	assert_int_equal(dwarf_index_find(index, 0x1008, (struct split_files){}, levels), 1);
	assert_true(dwarf_index_bytes(index) < 4 * KIB);
	dwarf_index_free(index);
}

static size_t count_inlined(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;
	size_t n = 0;

	DIE_FOREACH_CHILD(child, scope)
	{
		if (dwarf_tag(&child) == DW_TAG_lexical_block || dwarf_haspc(&child, address) > 0)
			n = MAX(n, count_inlined(&child, address) + (dwarf_tag(&child) == DW_TAG_inlined_subroutine));
	}
	return n;
}

/* Returns how many of the function's addresses are in inlined code. */
static size_t assert_agrees_with_libdw(struct dwarf_index *index, Dwarf_Die *unit, Dwarf_Die *function)
{
	struct source_level levels[INLINE_DEPTH_MAX];
	Dwarf_Addr start, end;
	size_t n_inlined = 0;

	if (dwarf_lowpc(function, &start) < 0 || dwarf_highpc(function, &end) < 0 || start <= 1)
		return 0;
	for (uint64_t address = start; address < end; address += 7) {
		size_t n = dwarf_index_find(index, address, (struct split_files){}, levels);
		Dwarf_Line *row = dwarf_getsrc_die(unit, address);
		int line = 0;

		dwarf_lineno(row, &line);
		assert_int_equal(n, count_inlined(function, address) + 1);
		assert_string_equal(levels[0].function, dwarf_diename(function));
		assert_string_equal(levels[n - 1].file ?: "", dwarf_linesrc(row, NULL, NULL) ?: "");
		assert_int_equal(levels[n - 1].line, line);
		n_inlined += n > 1;
	}
	return n_inlined;
}

static void this_program_has_the_same_lines_whether_condensed_or_not(void **state)
{
	_cleanup_close_ int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);
	struct dwarf_index *lazy, *condensed;
	Dwarf_Die unit, function;
	size_t n_inlined = 0;

	if (!dwarf) {
		print_message("# This build has no debug information.\n");
		skip();
	}
	lazy = index_of(fd);
	condensed = index_of(fd);
	dwarf_index_condense(condensed);
	for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
		DIE_FOREACH_CHILD(function, &unit)
		{
			if (dwarf_srclang(&unit) == DW_LANG_C11 || dwarf_srclang(&unit) == DW_LANG_C99)
				n_inlined += assert_agrees_with_libdw(lazy, &unit, &function) +
					     assert_agrees_with_libdw(condensed, &unit, &function);
		}
	assert_true(n_inlined > 100);
	assert_true(dwarf_index_bytes(condensed) < dwarf_index_bytes(lazy) * 2 / 3);
	dwarf_index_free(lazy);
	dwarf_index_free(condensed);
	dwarf_end(dwarf);
}

RUN_TESTS(TEST(a_name_ends_with_its_section), TEST(siblings_that_are_also_children_are_read_once),
	  TEST(this_program_has_the_same_lines_whether_condensed_or_not));
