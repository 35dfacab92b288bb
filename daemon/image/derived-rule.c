#include "daemon/image/derived-rule.h"

#include <ucontext.h>

#include "daemon/image/cfi.h"

static void add_saved(struct cfi_rule *rule, unsigned number, int64_t offset)
{
	rule->saved[rule->n_saved++] =
		(struct cfi_value){ .target = (uint8_t)number, .place = CFI_AT_CFA_PLUS, .offset = offset };
}

bool derived_rule_expand(struct derived_rule rule, unsigned word_size, struct cfi_rule *ret)
{
	const uint16_t sp = word_size == 8 ? 7 : 4, fp = word_size == 8 ? 6 : 5, pc = word_size == 8 ? 16 : 8;
	const int64_t word = word_size;
	bool by_fp = rule.kind == DERIVED_BY_FP || rule.kind == DERIVED_GO_SWITCH;

	memset(ret, 0, offsetof(struct cfi_rule, saved));
	ret->cfa.place = CFI_IS_REGISTER_PLUS;
	ret->cfa.source = by_fp ? fp : sp;
	ret->cfa.offset = word * (by_fp ? 2 : rule.cfa_words);
	ret->return_register = pc;
	ret->is_root = rule.kind == DERIVED_ROOT;
	ret->is_signal_frame = rule.kind == DERIVED_SIGNAL;
	ret->derived_kind = rule.kind;

	if (rule.kind == DERIVED_SIGNAL) {
		add_saved(ret, fp, offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP]));
		add_saved(ret, sp, offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]));
		add_saved(ret, pc, offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]));
		return true;
	}
	add_saved(ret, pc, -word);
	if (by_fp || rule.fp_words > 0)
		add_saved(ret, fp, -word * (by_fp ? 2 : rule.fp_words));
	return rule.kind != DERIVED_NONE;
}
