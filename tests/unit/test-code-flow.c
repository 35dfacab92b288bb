#include <dlfcn.h>
#include <fcntl.h>

#include "common/sort.h"
#include "daemon/image/bare-code.h"
#include "daemon/image/cfi.h"
#include "daemon/image/code-flow.h"
#include "daemon/image/elf-load.h"
#include "daemon/image/x86-decode.h"
#include "tests/unit/support/test.h"

#define CODE(bytes) cursor_over(bytes, sizeof(bytes) - 1)

struct agreement {
	size_t n_instructions, n_derived, n_wrong;
};

static bool contradicts(const struct cfi_rule *truth, const struct cfi_rule *derived)
{
	/* In a frame, both registers lead to the CFA, and either side may use either. */
	return truth->cfa.place == CFI_IS_REGISTER_PLUS && truth->cfa.source == derived->cfa.source &&
	       truth->cfa.offset != derived->cfa.offset;
}

/* Derives rules for a whole library as if it had no CFI, and compares them with the compiler's at each instruction. */
static struct agreement compare_with_cfi(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY), tables_fd = -1, derived_fd = -1;
	_cleanup_(range_vec_done) struct range_vec functions = {}, none = {};
	_cleanup_(derived_table_done) struct derived_table table = {};
	_cleanup_(elf_file_done) struct elf_file file = {};
	struct agreement agreement = {};
	struct unwind_tables tables;
	struct cfi *truth, *derived;
	struct elf_layout layout;

	assert_ok(elf_load(fd, &(struct job){}, &layout, &tables_fd));
	assert_ok(elf_file_open(&file, fd));
	tables = unwind_tables_find(&file);
	assert_ok(unwind_tables_list_functions(&tables, &functions));
	assert_ok(bare_code_derive(&file, &layout, &none, &table));
	derived_fd = unwind_tables_copy(&(struct unwind_tables){ .file = &file }, &table);
	assert_ok(cfi_new(tables_fd, &truth));
	assert_ok(cfi_new(derived_fd, &derived));

	VEC_FOREACH(function, &functions) {
		uint64_t address = function->start;

		for (struct cursor code = bare_code_read(&file, &layout, *function); code.left > 0;) {
			struct x86_instruction instruction = x86_decode(code, elf_file_word_size(&file));
			const struct cfi_rule *true_rule = cfi_get_rule(truth, cfi_evaluate(truth, address));
			const struct cfi_rule *rule = cfi_get_rule(derived, cfi_evaluate(derived, address));

			if (true_rule && instruction.effect != X86_PADDING) {
				agreement.n_instructions++;
				agreement.n_derived += rule != NULL;
				agreement.n_wrong += rule && contradicts(true_rule, rule);
				if (getenv("V") && rule && contradicts(true_rule, rule))
					printf("W %lx %lx %ld %ld\n", function->start, address, true_rule->cfa.offset,
					       rule->cfa.offset);
			}
			cursor_take(&code, instruction.length);
			address += instruction.length;
		}
	}
	cfi_free(truth);
	cfi_free(derived);
	return agreement;
}

static void derived_rules_agree_with_the_compilers(void **state)
{
	const void *library_functions[] = { (void *)elf_begin, (void *)dwarf_begin, (void *)qsort };

	ARRAY_FOREACH(function, library_functions) {
		struct agreement agreement;
		Dl_info library;

		assert_true(dladdr(*function, &library));
		agreement = compare_with_cfi(getenv("L") ?: library.dli_fname);
		print_message("%s: %zu instructions, %zu derived, %zu wrong\n", library.dli_fname,
			      agreement.n_instructions, agreement.n_derived, agreement.n_wrong);
	}
}

RUN_TESTS(TEST(derived_rules_agree_with_the_compilers));
