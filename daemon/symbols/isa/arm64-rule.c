#include "daemon/symbols/isa/arm64-rule.h"

#include <ucontext.h>

#include "daemon/unwind/rules/cfi.h"

#define WORD INT64_C(8)
#define STACK_ALIGNMENT 16
#define FRAME_SIZE_LIMIT (128 * 1024)

/* The kernel puts a siginfo_t and a ucontext_t on the stack. The registers are in DWARF's order. */
#define SIGNAL_REGISTERS_OFFSET 312

#ifdef __aarch64__
static_assert(sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) == SIGNAL_REGISTERS_OFFSET,
	      "the kernel's ABI");
#endif

/* Go makes this much room for the link register when it interrupts a function. */
#define GO_INTERRUPT_SIZE 16

union packing {
	struct derived_rule rule;
	struct {
		uint32_t kind : 4;
		uint32_t aligned_size : 13;
		uint32_t link_words : 14;
		uint32_t has_record : 1;
	};
};

static struct derived_rule pack(enum derived_kind kind, int64_t frame_size, int64_t link_depth, bool has_record)
{
	union packing packing = {};

	if (frame_size >= 0 && frame_size < FRAME_SIZE_LIMIT && frame_size % STACK_ALIGNMENT == 0 && link_depth >= 0 &&
	    link_depth < FRAME_SIZE_LIMIT && link_depth % WORD == 0) {
		packing.kind = kind;
		packing.aligned_size = (uint32_t)(frame_size / STACK_ALIGNMENT);
		packing.link_words = (uint32_t)(link_depth / WORD);
		packing.has_record = has_record;
	}
	return packing.rule;
}

struct derived_rule arm64_rule_by_sp(int64_t frame_size, int64_t link_depth, bool has_record)
{
	return pack(DERIVED_BY_SP, frame_size, link_depth, has_record);
}

struct derived_rule arm64_rule_by_fp(int64_t link_depth)
{
	return pack(DERIVED_BY_FP, 0, link_depth, false);
}

static void add_link(struct cfi_rule *rule, int64_t depth, bool has_record)
{
	if (depth > 0 && has_record)
		cfi_rule_add_saved(rule, ARM64_FP, -depth - WORD);
	if (depth > 0)
		cfi_rule_add_saved(rule, rule->return_register, -depth);
	else
		cfi_rule_add_return_in(rule, ARM64_LINK);
}

void arm64_rule_expand(struct derived_rule rule, struct cfi_rule *ret)
{
	union packing packing = { .rule = rule };
	int64_t link_depth = WORD * packing.link_words, go_size = WORD * rule.cfa_words;

	ret->cfa.source = ARM64_SP;
	ret->return_register = ARM64_LINK;
	switch (rule.kind) {
	case DERIVED_BY_FP:
		ret->cfa_is_lower_bound = link_depth == 0;
		link_depth = MAX(link_depth, WORD);
		ret->cfa.source = ARM64_FP;
		ret->cfa.offset = link_depth + WORD;
		add_link(ret, link_depth, true);
		break;
	case DERIVED_SIGNAL:
		ret->return_register = ARM64_PC;
		for (unsigned number = 0; number <= ARM64_PC; number++)
			cfi_rule_add_saved(ret, number, SIGNAL_REGISTERS_OFFSET + WORD * number);
		break;
	case DERIVED_GO:
		ret->cfa.offset = go_size;
		add_link(ret, go_size, false);
		break;
	case DERIVED_GO_SWITCH:
		/* It has no rule for the return address. */
		break;
	case DERIVED_GO_INTERRUPT:
		ret->cfa.offset = go_size + GO_INTERRUPT_SIZE;
		ret->return_register = ARM64_PC;
		cfi_rule_add_saved(ret, ARM64_LINK, -GO_INTERRUPT_SIZE);
		add_link(ret, go_size > 0 ? ret->cfa.offset : 0, false);
		break;
	default:
		ret->cfa_is_lower_bound = rule.kind == DERIVED_PROLOGUE;
		ret->cfa.offset = (int64_t)STACK_ALIGNMENT * packing.aligned_size;
		add_link(ret, link_depth, packing.has_record);
	}
}
