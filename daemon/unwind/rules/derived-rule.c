#include "daemon/unwind/rules/derived-rule.h"

#include <ucontext.h>

#include "daemon/symbols/isa/arm64-rule.h"
#include "daemon/unwind/rules/cfi.h"

/* In the ucontext_t that the kernel puts on an x86-64 stack. */
#define SIGNAL_FP_OFFSET 120
#define SIGNAL_SP_OFFSET 160
#define SIGNAL_PC_OFFSET 168

#ifdef __x86_64__
static_assert(offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP]) == SIGNAL_FP_OFFSET &&
		      offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]) == SIGNAL_SP_OFFSET &&
		      offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]) == SIGNAL_PC_OFFSET,
	      "the kernel's ABI");
#endif

static void expand_x86(struct derived_rule rule, int64_t word, struct cfi_rule *ret)
{
	const uint16_t sp = word == 8 ? 7 : 4, fp = word == 8 ? 6 : 5, pc = word == 8 ? 16 : 8;
	bool by_fp = rule.kind == DERIVED_BY_FP || rule.kind == DERIVED_GO_SWITCH;

	ret->cfa.source = by_fp ? fp : sp;
	ret->cfa.offset = word * (by_fp ? 2 : rule.cfa_words);
	ret->return_register = pc;
	if (rule.kind == DERIVED_SIGNAL) {
		cfi_rule_add_saved(ret, fp, SIGNAL_FP_OFFSET);
		cfi_rule_add_saved(ret, sp, SIGNAL_SP_OFFSET);
		cfi_rule_add_saved(ret, pc, SIGNAL_PC_OFFSET);
		return;
	}
	cfi_rule_add_saved(ret, pc, -word);
	if (by_fp || rule.fp_words > 0)
		cfi_rule_add_saved(ret, fp, -word * (by_fp ? 2 : rule.fp_words));
}

bool derived_rule_expand(struct derived_rule rule, enum isa isa, struct cfi_rule *ret)
{
	memset(ret, 0, offsetof(struct cfi_rule, saved));
	ret->cfa.place = CFI_IS_REGISTER_PLUS;
	ret->is_root = rule.kind == DERIVED_ROOT;
	ret->is_signal_frame = rule.kind == DERIVED_SIGNAL;
	ret->derived_kind = rule.kind;
	if (isa == ISA_ARM64)
		arm64_rule_expand(rule, ret);
	else
		expand_x86(rule, isa_word_size(isa), ret);
	return rule.kind != DERIVED_NONE;
}
