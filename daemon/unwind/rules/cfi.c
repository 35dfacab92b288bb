#include "daemon/unwind/rules/cfi.h"

#include <dwarf.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/hash.h"

#define RULES_MAX (64 * 1024)

DEFINE_VEC(rule_vec, struct cfi_rule *);

struct cfi {
	void *bytes;
	size_t size;
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_CFI *eh_frame, *debug_frame;
	struct derived_table derived; /* its rows are in `bytes` */
	enum isa isa;
	unsigned n_registers, stack_pointer;

	struct rule_vec rules;
	struct digest_hash rule_ids; /* an id is an index plus one; 0 is no rule */
};

void cfi_free(struct cfi *cfi)
{
	if (!cfi)
		return;
	VEC_FOREACH(rule, &cfi->rules)
		free(*rule);
	rule_vec_done(&cfi->rules);
	digest_hash_done(&cfi->rule_ids);
	if (cfi->eh_frame)
		dwarf_cfi_end(cfi->eh_frame);
	dwarf_end(cfi->dwarf);
	elf_end(cfi->elf);
	if (cfi->bytes)
		munmap(cfi->bytes, cfi->size);
	free(cfi);
}

DEFINE_CLEANUP(struct cfi *, cfi_free);

/* Only a sealed file can be mapped safely: the worker, which parses users' files, could otherwise change or
 * shrink it. */
static int map_sealed_file(struct cfi *cfi, int fd)
{
	const int needed_seals = F_SEAL_SHRINK | F_SEAL_WRITE;
	struct stat status;
	void *bytes;
	int seals;

	seals = fcntl(fd, F_GET_SEALS);
	if (seals < 0 || (seals & needed_seals) != needed_seals)
		return -EBADMSG;
	if (fstat(fd, &status) < 0)
		return -EBADMSG;
	bytes = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return negative_errno();
	cfi->bytes = bytes;
	cfi->size = (size_t)status.st_size;
	return 0;
}

/* An empty table if the file has none. */
static struct derived_table find_derived_rules(Elf *elf)
{
	size_t names_index;

	if (elf_getshdrstrndx(elf, &names_index) < 0)
		return (struct derived_table){};
	for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
		const char *name;
		GElf_Shdr header;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header))
			continue;
		name = elf_strptr(elf, names_index, header.sh_name);
		if (!name || !streq(name, DERIVED_SECTION))
			continue;
		data = elf_getdata(section, NULL);
		if (!data || !data->d_buf)
			continue;
		return (struct derived_table){
			.base = header.sh_addr,
			.rows = { .items = data->d_buf, .n = data->d_size / sizeof(struct derived_row) },
		};
	}
	return (struct derived_table){};
}

/* Rules are kept for the integer registers and the return address, which is the last. */
static void set_isa(struct cfi *cfi, enum isa isa)
{
	cfi->isa = isa;
	switch (isa) {
	case ISA_X86_32:
		cfi->n_registers = X86_32_PC + 1;
		cfi->stack_pointer = X86_32_SP;
		break;
	case ISA_X86_64:
		cfi->n_registers = X86_64_PC + 1;
		cfi->stack_pointer = X86_64_SP;
		break;
	default:
		cfi->n_registers = ARM64_PC + 1;
		cfi->stack_pointer = ARM64_SP;
	}
	assert(cfi->n_registers <= CFI_REGISTERS_MAX);
}

int cfi_new(int fd, struct cfi **ret)
{
	_cleanup_(cfi_freep) struct cfi *cfi = calloc(1, sizeof(*cfi));
	GElf_Ehdr header;
	int r;

	if (!cfi)
		return -ENOMEM;
	r = map_sealed_file(cfi, fd);
	if (r < 0)
		return r;

	elf_version(EV_CURRENT);
	cfi->elf = elf_memory(cfi->bytes, cfi->size);
	if (!gelf_getehdr(cfi->elf, &header))
		return -EBADMSG;
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return -EBADMSG;
	set_isa(cfi, isa_of_elf_machine(header.e_machine));

	/* Any of the tables may be missing. libdw takes NULL for one that says nothing. */
	cfi->derived = find_derived_rules(cfi->elf);
	cfi->eh_frame = dwarf_getcfi_elf(cfi->elf);
	cfi->dwarf = dwarf_begin_elf(cfi->elf, DWARF_C_READ, NULL);
	cfi->debug_frame = dwarf_getcfi(cfi->dwarf);
	*ret = TAKE_PTR(cfi);
	return 0;
}

/* libdw keeps expressions for as long as the CFI, but builds the simple forms in the caller's or the frame's memory. */
static struct cfi_value value_from_ops(const Dwarf_Op *ops, size_t n_ops, bool is_value)
{
	if (n_ops > 1 && ops[n_ops - 1].atom == DW_OP_stack_value) {
		is_value = true;
		n_ops--;
	}
	if (n_ops == 1 && (ops[0].atom == DW_OP_regx || (ops[0].atom == DW_OP_bregx && is_value)))
		return (struct cfi_value){
			.place = CFI_IS_REGISTER_PLUS,
			.source = (uint16_t)MIN(ops[0].number, UINT16_MAX),
			.offset = ops[0].atom == DW_OP_bregx ? (int64_t)ops[0].number2 : 0,
		};
	if (ops[0].atom == DW_OP_call_frame_cfa && (n_ops == 1 || (n_ops == 2 && ops[1].atom == DW_OP_plus_uconst)))
		return (struct cfi_value){
			.place = is_value ? CFI_IS_CFA_PLUS : CFI_AT_CFA_PLUS,
			.offset = n_ops == 2 ? (int64_t)ops[1].number : 0,
		};
	return (struct cfi_value){ .place = is_value ? CFI_IS_EXPRESSION : CFI_AT_EXPRESSION,
				   .n_ops = (uint32_t)n_ops,
				   .ops = ops };
}

static bool rule_from_frame(const struct cfi *cfi, Dwarf_Frame *frame, struct cfi_rule *rule)
{
	int return_register = dwarf_frame_info(frame, NULL, NULL, &rule->is_signal_frame);
	Dwarf_Op scratch[3], *ops;
	size_t n_ops;

	if (return_register < 0 || (unsigned)return_register >= cfi->n_registers ||
	    dwarf_frame_cfa(frame, &ops, &n_ops) < 0 || n_ops == 0)
		return false;
	rule->return_register = (uint16_t)return_register;
	rule->cfa = value_from_ops(ops, n_ops, true);

	for (unsigned number = 0; number < cfi->n_registers; number++) {
		if (dwarf_frame_register(frame, (int)number, scratch, &ops, &n_ops) < 0)
			return false;
		/* libdw spells out that the stack pointer becomes the CFA, which every step does anyway. */
		if (number == cfi->stack_pointer && n_ops == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
		    ops[1].atom == DW_OP_stack_value)
			continue;
		if (n_ops > 0) {
			rule->saved[rule->n_saved] = value_from_ops(ops, n_ops, false);
			rule->saved[rule->n_saved++].target = (uint8_t)number;
		} else if (number == rule->return_register) {
			/* libdw also calls a scratch register undefined when it is not mentioned, which means
			 * unchanged. */
			rule->is_root = ops && (cfi->isa != ISA_ARM64 || number == ARM64_LINK);
			if (!rule->is_root && cfi->isa == ISA_ARM64)
				cfi_rule_add_return_in(rule, number);
		}
	}
	return true;
}

static uint32_t intern_rule(struct cfi *cfi, const struct cfi_rule *rule)
{
	size_t size = cfi_rule_size(rule);
	struct digest digest = digest_of(rule, size);
	const uint32_t *known = digest_hash_get(&cfi->rule_ids, digest);
	struct cfi_rule *copy;

	if (known)
		return *known;
	if (cfi->rules.n == RULES_MAX || rule_vec_reserve(&cfi->rules, 1) < 0)
		return 0;
	copy = malloc(size);
	if (!copy)
		return 0;
	rule_vec_push(&cfi->rules, memcpy(copy, rule, size));
	(void)digest_hash_put(&cfi->rule_ids, digest, (uint32_t)cfi->rules.n);
	return (uint32_t)cfi->rules.n;
}

uint32_t cfi_evaluate(struct cfi *cfi, uint64_t address)
{
	_cleanup_free_ Dwarf_Frame *frame = NULL;
	struct derived_rule derived = derived_table_find(&cfi->derived, address);
	struct cfi_rule rule;

	/* Go's CFI, where it has any, knows nothing of its switches between stacks. */
	if (derived.kind != DERIVED_NONE && derived_rule_expand(derived, cfi->isa, &rule))
		return intern_rule(cfi, &rule);
	if (dwarf_cfi_addrframe(cfi->eh_frame, address, &frame) != 0 &&
	    dwarf_cfi_addrframe(cfi->debug_frame, address, &frame) != 0)
		return 0;
	cfi_rule_init(&rule);
	return rule_from_frame(cfi, frame, &rule) ? intern_rule(cfi, &rule) : 0;
}

const struct cfi_rule *cfi_get_rule(const struct cfi *cfi, uint32_t id)
{
	return id ? cfi->rules.items[id - 1] : NULL;
}
