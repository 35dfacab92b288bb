/* A large arm64 file with no tables, which is analysed piece by piece. */

#include <sys/mman.h>

#include "daemon/symbols/elf/sampled-code.h"
#include "tests/unit/support/test.h"

#define CODE_START 4096
#define N_FUNCTIONS 40000

/* It makes a frame, calls the next function, and returns. */
static const uint32_t function[] = { 0xa9bf7bfd, 0x910003fd, 0x94000003, 0xa8c17bfd, 0xd65f03c0 };

static int make_file(void)
{
	const size_t size = CODE_START + N_FUNCTIONS * sizeof(function);
	const struct {
		Elf64_Ehdr file;
		Elf64_Phdr segment;
	} head = {
		{ .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  .e_type = ET_DYN,
		  .e_machine = EM_AARCH64,
		  .e_version = EV_CURRENT,
		  .e_phoff = sizeof(Elf64_Ehdr),
		  .e_ehsize = sizeof(Elf64_Ehdr),
		  .e_phentsize = sizeof(Elf64_Phdr),
		  .e_phnum = 1 },
		{ PT_LOAD, PF_R | PF_X, CODE_START, CODE_START, CODE_START, size - CODE_START, size - CODE_START,
		  4096 },
	};
	int fd = memfd_create("code", 0);

	assert_int_equal(write(fd, &head, sizeof(head)), sizeof(head));
	for (size_t offset = CODE_START; offset < size; offset += sizeof(function))
		assert_int_equal(pwrite(fd, function, sizeof(function), (off_t)offset), sizeof(function));
	return fd;
}

static void check_functions(struct sampled_code *code, int fd, size_t first)
{
	for (size_t i = first; i < N_FUNCTIONS - 1; i += 97) {
		uint64_t start = CODE_START + i * sizeof(function), found = 0;

		assert_int_equal(sampled_code_find_rule(code, fd, start).derived.kind, DERIVED_BY_SP);
		assert_int_equal(sampled_code_find_rule(code, fd, start + 8).derived.kind, DERIVED_BY_FP);
		assert_true(sampled_code_find_start(code, fd, start + 8, &found));
		assert_int_equal(found, start);
	}
}

static void no_piece_is_analysed_again_for_another_address(void **state)
{
	_cleanup_(elf_file_done) struct elf_file file = {};
	_cleanup_close_ int fd = make_file();
	struct sampled_code *code;

	assert_ok(elf_file_open(&file, fd));
	assert_ok(sampled_code_new(&file, &(struct range_vec){}, &code));
	check_functions(code, fd, 1);
	check_functions(code, -1, 2);
	sampled_code_free(code);
}

RUN_TESTS(TEST(no_piece_is_analysed_again_for_another_address));
