#include "daemon/unwind/rules/cfi-rule.h"

#include <ucontext.h>

#include "daemon/isa/arm64-rule.h"

/* On arm64 the kernel puts a siginfo_t and a ucontext_t on the stack. The registers are in DWARF's order. */
#define ARM64_SIGNAL_REGISTERS_OFFSET 312

#ifdef __x86_64__
static_assert(offsetof(ucontext_t, uc_mcontext.gregs[REG_RBP]) == X86_SIGNAL_FP_OFFSET &&
		      offsetof(ucontext_t, uc_mcontext.gregs[REG_RSP]) == X86_SIGNAL_SP_OFFSET &&
		      offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]) == X86_SIGNAL_PC_OFFSET,
	      "the kernel's ABI");
#endif

#ifdef __aarch64__
static_assert(sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) == ARM64_SIGNAL_REGISTERS_OFFSET,
	      "the kernel's ABI");
#endif

/* Go makes this much room for the link register when it interrupts a function. */
#define ARM64_GO_INTERRUPT_SIZE 16

static void expand_x86(struct derived_rule rule, enum isa isa, struct cfi_rule *ret)
{
	const int64_t word = isa_word_size(isa);
	const uint16_t sp = word == 8 ? X86_64_SP : X86_32_SP;
	const uint16_t fp = word == 8 ? X86_64_FP : X86_32_FP;
	const uint16_t pc = word == 8 ? X86_64_PC : X86_32_PC;

	ret->cfa.source = sp;
	ret->cfa.offset = word * rule.cfa_words;
	ret->return_register = pc;
	switch (rule.kind) {
	case DERIVED_SIGNAL:
		cfi_rule_add_saved(ret, fp, X86_SIGNAL_FP_OFFSET);
		cfi_rule_add_saved(ret, sp, X86_SIGNAL_SP_OFFSET);
		cfi_rule_add_saved(ret, pc, X86_SIGNAL_PC_OFFSET);
		break;
	case DERIVED_BY_FP:
	case DERIVED_GO_BY_FP:
	case DERIVED_GO_SWITCH:
		ret->cfa.source = fp;
		ret->cfa.offset = 2 * word;
		cfi_rule_add_saved(ret, pc, -word);
		cfi_rule_add_saved(ret, fp, -2 * word);
		break;
	default:
		cfi_rule_add_saved(ret, pc, -word);
		if (rule.fp_words > 0)
			cfi_rule_add_saved(ret, fp, -word * rule.fp_words);
	}
}

/* `depth` and `has_record` are as in struct arm64_frame. */
static void add_arm64_link(struct cfi_rule *rule, int64_t depth, bool has_record)
{
	if (depth == 0) {
		cfi_rule_add_return_in(rule, ARM64_LINK);
		return;
	}
	if (has_record)
		cfi_rule_add_saved(rule, ARM64_FP, -depth - ARM64_WORD_SIZE);
	cfi_rule_add_saved(rule, rule->return_register, -depth);
}

static void expand_arm64(struct derived_rule rule, struct cfi_rule *ret)
{
	struct arm64_frame frame = arm64_rule_unpack(rule);
	int64_t go_size = ARM64_WORD_SIZE * rule.cfa_words;

	ret->cfa.source = ARM64_SP;
	ret->return_register = ARM64_LINK;
	switch (rule.kind) {
	case DERIVED_BY_FP:
		ret->cfa_is_lower_bound = frame.link_depth == 0;
		frame.link_depth = MAX(frame.link_depth, ARM64_WORD_SIZE);
		ret->cfa.source = ARM64_FP;
		ret->cfa.offset = frame.link_depth + ARM64_WORD_SIZE;
		add_arm64_link(ret, frame.link_depth, true);
		break;
	case DERIVED_SIGNAL:
		ret->return_register = ARM64_PC;
		for (unsigned number = 0; number <= ARM64_PC; number++)
			cfi_rule_add_saved(ret, number, ARM64_SIGNAL_REGISTERS_OFFSET + ARM64_WORD_SIZE * number);
		break;
	case DERIVED_GO:
		ret->cfa.offset = go_size;
		add_arm64_link(ret, go_size, false);
		break;
	case DERIVED_GO_SWITCH:
		/* It has no rule for the return address. */
		break;
	case DERIVED_GO_INTERRUPT:
		ret->cfa.offset = go_size + ARM64_GO_INTERRUPT_SIZE;
		ret->return_register = ARM64_PC;
		cfi_rule_add_saved(ret, ARM64_LINK, -ARM64_GO_INTERRUPT_SIZE);
		add_arm64_link(ret, go_size > 0 ? ret->cfa.offset : 0, false);
		break;
	default:
		ret->cfa_is_lower_bound = rule.kind == DERIVED_PROLOGUE;
		ret->cfa.offset = frame.size;
		add_arm64_link(ret, frame.link_depth, frame.has_record);
	}
}

bool derived_rule_expand(struct derived_rule rule, enum isa isa, struct cfi_rule *ret)
{
	cfi_rule_init(ret);
	ret->cfa.place = CFI_IS_REGISTER_PLUS;
	ret->is_root = rule.kind == DERIVED_ROOT;
	ret->is_signal_frame = rule.kind == DERIVED_SIGNAL;
	ret->derived_kind = rule.kind;
	if (isa == ISA_ARM64)
		expand_arm64(rule, ret);
	else
		expand_x86(rule, isa, ret);
	return rule.kind != DERIVED_NONE;
}

static struct cfi_value expand_exit_value(struct exit_value value)
{
	switch (value.place) {
	case EXIT_IS_REGISTER:
		return (struct cfi_value){ .place = CFI_IS_REGISTER_PLUS,
					   .source = value.source,
					   .offset = value.addend };
	case EXIT_AT_REGISTER:
		return (struct cfi_value){
			.place = CFI_AT_REGISTER_PLUS,
			.source = value.source,
			.addend = value.addend,
			.offset = value.offset,
		};
	case EXIT_AT_CFA:
		return (struct cfi_value){ .place = CFI_AT_CFA_PLUS, .offset = value.offset };
	default:
		return (struct cfi_value){ .place = CFI_IS_REGISTER_PLUS, .source = CFI_REGISTERS_MAX };
	}
}

bool late_rule_expand(const struct late_rule *rule, enum isa isa, struct cfi_rule *ret)
{
	static const uint8_t numbers[N_EXIT_SAVED] = EXIT_SAVED_REGISTERS;

	if (rule->exit.proof == EXIT_NOT_FOUND || isa != ISA_X86_64)
		return derived_rule_expand(rule->derived, isa, ret);
	cfi_rule_init(ret);
	ret->cfa = expand_exit_value(rule->exit.cfa);
	ret->return_register = X86_64_PC;
	ret->derived_kind = DERIVED_EXIT;
	for (size_t i = 0; i < N_EXIT_SAVED; i++) {
		struct exit_value value = rule->exit.saved[i];

		if (value.place != EXIT_IS_REGISTER || value.source != numbers[i] || value.addend != 0)
			cfi_rule_add(ret, numbers[i], expand_exit_value(value));
	}
	cfi_rule_add(ret, X86_64_PC, expand_exit_value(rule->exit.pc));
	return true;
}
