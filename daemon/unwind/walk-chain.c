#include "daemon/unwind/walk-chain.h"

#include "daemon/unwind/walk-code.h"
#include "daemon/unwind/walk-rules.h"

enum frame_pointer_use {
	FP_OWN,       /* it points at the frame's return address */
	FP_UNTOUCHED, /* it is still the caller's, so the chain skips that one */
	FP_UNKNOWN,
};

/* On arm64, gcc finds the CFA by the stack pointer even where it sets the frame pointer. Only then does it save that
 * below all other registers. */
static bool points_at_record(const struct arch *arch, const struct cfi_rule *rule)
{
	int64_t offset;

	if (rule->cfa.place != CFI_IS_REGISTER_PLUS || !rule_frame_record(arch, rule, &offset))
		return false;
	if (rule->cfa.source == arch->fp)
		return rule->cfa.offset == -offset;
	if (!arch->link || rule->derived_kind != DERIVED_NONE)
		return false;
	for (uint32_t i = 0; i < rule->n_saved; i++)
		if (rule->saved[i].place == CFI_AT_CFA_PLUS && rule->saved[i].offset < offset)
			return false;
	return true;
}

static enum frame_pointer_use use_of_frame_pointer(const struct walk *walk, const struct arch *arch,
						   const struct cfi_rule *rule, struct frame frame)
{
	int64_t unused;

	if (!rule) {
		if (frame.image->kind == IMAGE_JIT &&
		    jit_frame_pointer_habit(walk->request->process->jit) == FRAME_POINTERS_KEPT)
			return FP_OWN;
		return FP_UNKNOWN;
	}
	if (rule->derived_kind == DERIVED_GO_SWITCH)
		return arch->link ? FP_UNKNOWN : FP_UNTOUCHED;
	if (rule_is_go(rule)) {
		if (frame_layout(frame)->has_stale_frame_pointers || arch->word_size != 8)
			return FP_UNKNOWN;
		return rule_frame_record(arch, rule, &unused) ? FP_OWN : FP_UNTOUCHED;
	}
	if (points_at_record(arch, rule))
		return FP_OWN;
	return cfi_rule_find(rule, arch->fp) ? FP_UNKNOWN : FP_UNTOUCHED;
}

/* NULL if there is none, or not yet. */
static const struct cfi_rule *find_rule(struct walk *walk, const struct arch *arch, struct frame frame,
					bool was_interrupted)
{
	const struct cfi_rule *rule = walk_file_rule(walk, arch, frame);
	const struct late_rule *late;

	if (rule || frame_is_root(frame, NULL))
		return rule;
	late = walk_late_rule(walk, frame, was_interrupted);
	return late && late_rule_expand(late, arch->isa, &walk->made_rule) ? &walk->made_rule : NULL;
}

/* `chain` holds the callers of the frame last pushed, and `rule` is that frame's or NULL. */
static bool follow(struct walk *walk, const struct arch *arch, struct cursor chain, const struct cfi_rule *rule,
		   bool is_leaf)
{
	struct frame frame = walk->stack->frames[walk->stack->depth - 1];
	bool is_in_callback = false;

	for (; chain.left > 0; is_leaf = false) {
		enum frame_pointer_use use = use_of_frame_pointer(walk, arch, rule, frame);
		bool is_in_go = rule && rule->derived_kind >= DERIVED_GO;
		bool was_interrupted = rule && rule_interrupts_caller(rule);
		uint64_t address = arch_code_address(arch, cursor_u64(&chain));

		/* A callback may have moved the goroutine's stack, and C has kept a pointer to the old one. */
		is_in_callback |= rule && rule->derived_kind == DERIVED_GO_CALLBACK;
		if (is_in_callback && rule && rule_leaves_goroutine(rule))
			return false;
		/* Above a function that leaves the frame pointer alone, it is only known to be a frame's in Go. */
		if (use == FP_UNKNOWN || (use == FP_UNTOUCHED && !is_leaf && !is_in_go))
			return false;
		frame = walk_locate(walk, was_interrupted ? address : address - 1);
		/* Go's entry from C builds two frames, of which the inner has no return address. */
		if (!frame.image && is_in_go && use == FP_OWN && !walk->must_wait)
			frame = walk_locate(walk, cursor_u64(&chain) - 1);
		if (!frame.image)
			return false;
		rule = find_rule(walk, arch, frame, was_interrupted);

		/* The chain has skipped a caller. Outside Go, only code that keeps frame pointers makes
		 * that credible. */
		if (use == FP_UNTOUCHED) {
			if (!is_in_go && (!rule || use_of_frame_pointer(walk, arch, rule, frame) != FP_OWN))
				return false;
			if (!walk_push_unknown(walk))
				return false;
		}
		if (!walk_push(walk, frame))
			return false;
		if (frame_is_root(frame, rule))
			return true;
	}
	return false;
}

bool walk_whole_chain(struct walk *walk, struct cursor chain)
{
	const struct arch *arch = arch_native();
	struct frame leaf = walk_locate(walk, cursor_u64(&chain));
	const struct cfi_rule *rule;

	if (!walk_push(walk, leaf) || !leaf.image)
		return false;
	rule = find_rule(walk, arch, leaf, true);
	return frame_is_root(leaf, rule) || follow(walk, arch, chain, rule, true);
}

/* The chain is ours from where the kernel's walk, repeated in the copy, comes to the last frame's pointer. */
bool walk_rest_of_chain(struct walk *walk, const struct frame_state *leaf, const struct frame_state *last)
{
	struct cursor chain = walk->request->record->sample.user_chain;
	struct frame frame = walk->stack->frames[walk->stack->depth - 1];
	const struct cfi_rule *rule = walk->rule;
	const struct arch *arch = leaf->arch;
	uint64_t fp, wanted;
	int64_t offset;

	if (!frame.image || !frame_register(leaf, arch->fp, &fp) || !frame_register(last, arch->fp, &wanted))
		return false;
	if (cursor_u64(&chain) != leaf->pc)
		return false;
	/* A function's pointer is not its own yet in the first instructions, nor after assembly has used it. */
	if (rule->cfa.source == arch->sp && rule_frame_record(arch, rule, &offset) &&
	    wanted != last->registers[arch->sp] + (uint64_t)(rule->cfa.offset + offset))
		return false;

	for (; fp != wanted; cursor_u64(&chain)) {
		if (chain.left == 0)
			return false;
		if (walk->presumed_fp && fp + arch->word_size == leaf->stack_start)
			fp = walk->presumed_fp;
		else if (!frame_memory(leaf, fp, arch->word_size, &fp))
			return false;
	}
	return follow(walk, arch, chain, rule, false);
}
