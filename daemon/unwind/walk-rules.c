#include "daemon/unwind/walk-rules.h"

#include "daemon/isa/arm64-rule.h"
#include "daemon/unwind/walk-code.h"
#include "daemon/unwind/walk-generated.h"

#define FRAME_SIZE_MAX (8 * MIB)

const struct cfi_rule *walk_file_rule(struct walk *walk, const struct arch *arch, struct frame frame)
{
	const struct cfi_rule *rule = frame_rule(frame);
	uint64_t address = frame_site(frame)->address;

	if (rule)
		return rule;
	ARRAY_FOREACH(plt, frame_layout(frame)->plts)
		if (range_has(plt->range, address)) {
			arch->plt_rule(arch, (enum plt_kind)plt->kind, address - plt->range.start, &walk->made_rule);
			return &walk->made_rule;
		}
	return NULL;
}

/* The C library's CFI stops short of its clone system calls, since no rule is true of both threads after them. For the
 * caller, the rule from just before still holds. The new thread is at its root. */
const struct cfi_rule *walk_rule_in_clone(struct walk *walk, const struct frame_state *state)
{
	static const struct cfi_rule new_thread = { .is_root = true };
	const struct arch *arch = state->arch;
	const struct cfi_rule *rule;
	struct frame before;

	if (!arch->is_in_system_call(state))
		return NULL;
	before = walk_locate(walk, state->pc - arch->system_call_size - 1);
	if (!before.image)
		return NULL;
	rule = frame_rule(before);
	if (rule && arch->is_new_thread(state))
		return &new_thread;
	return rule;
}

static const struct cfi_rule *make_rule(struct walk *walk, const struct arch *arch, struct derived_rule rule)
{
	return derived_rule_expand(rule, arch->isa, &walk->made_rule) ? &walk->made_rule : NULL;
}

/* The resolver's CFI leaves the two words that the PLT has pushed out of its frame. */
static bool has_link_above_cfa(const struct arch *arch, const struct cfi_rule *rule)
{
	const struct cfi_value *link = rule ? cfi_rule_find(rule, arch->link) : NULL;

	return link && link->place == CFI_AT_CFA_PLUS && link->offset == arch->word_size && !rule->is_signal_frame &&
	       rule->cfa.place == CFI_IS_REGISTER_PLUS && rule->cfa.source == arch->sp;
}

/* There its CFI is like any function's, and only that of the next instruction gives it away. */
static bool is_at_resolver_entry(struct walk *walk, const struct frame_state *state, const struct cfi_rule *rule)
{
	const struct arch *arch = state->arch;
	uint64_t link, pushed;
	struct frame next;

	if (rule->cfa.offset != 0 || !frame_register(state, arch->link, &link) ||
	    !frame_memory(state, state->registers[arch->sp] + arch->word_size, arch->word_size, &pushed) ||
	    pushed != link)
		return false;
	next = walk_locate(walk, state->pc + ARM64_INSTRUCTION_SIZE);
	if (!next.image || next.image->kind != IMAGE_ELF)
		return false;
	rule = frame_rule(next);
	return has_link_above_cfa(arch, rule) && rule->cfa.offset == 0;
}

const struct cfi_rule *walk_mend_resolver_rule(struct walk *walk, const struct frame_state *state,
					       const struct cfi_rule *rule)
{
	const struct arch *arch = state->arch;
	int64_t frame_size;

	if (!has_link_above_cfa(arch, rule) && !is_at_resolver_entry(walk, state, rule))
		return rule;
	frame_size = rule->cfa.offset + ARM64_PLT_SAVED_SIZE;
	if (!make_rule(walk, arch, arm64_rule_by_sp(frame_size, frame_size > 0 ? arch->word_size : 0, false)))
		return NULL;
	/* It is no guess, and it keeps the caller's registers. */
	walk->made_rule.derived_kind = DERIVED_NONE;
	return &walk->made_rule;
}

static bool has_code_address(const struct walk *walk, const struct frame_state *state, uint64_t start, uint64_t end)
{
	uint64_t word;

	for (uint64_t slot = start; slot < end && frame_memory(state, slot, state->arch->word_size, &word);
	     slot += state->arch->word_size)
		if (walk_map_at(walk, arch_code_address(state->arch, word)))
			return true;
	return false;
}

/* An interrupted function may have its return address in the link register alone. It has not if the frame record holds
 * the same, or if the register is in use for something else. */
static bool link_may_be_unsaved(const struct walk *walk, const struct frame_state *state, uint64_t fp)
{
	const struct arch *arch = state->arch;
	uint64_t link, saved;

	if (!frame_register(state, arch->link, &link))
		return true;
	return walk_map_at(walk, arch_code_address(arch, link)) &&
	       !(frame_memory(state, fp + arch->word_size, arch->word_size, &saved) && saved == link);
}

/* Whether the link register is only left over from one of the function's own calls. */
static bool link_leads_into(struct walk *walk, const struct frame_state *state, struct frame frame)
{
	uint32_t name = frame_site(frame)->name;
	struct frame other;
	uint64_t link;

	if (name == 0 || !frame_register(state, state->arch->link, &link))
		return false;
	other = walk_locate(walk, arch_code_address(state->arch, link) - 1);
	return other.image == frame.image && frame_site(other)->name == name;
}

/* What the frame pointer of a frame without a rule is worth. */
struct frame_pointer_check {
	bool points_at_stack;
	bool link_is_in_doubt;
	uint64_t searched_end; /* of the words that may hold the return address of a caller which it would skip */
};

static struct frame_pointer_check check_frame_pointer(const struct walk *walk, const struct frame_state *state,
						      enum frame_pointer_habit habit, bool was_interrupted)
{
	const struct arch *arch = state->arch;
	uint64_t sp = state->registers[arch->sp], fp = 0;
	struct frame_pointer_check check = {};

	if (frame_register(state, arch->fp, &fp))
		check.points_at_stack = fp >= sp && fp - sp < FRAME_SIZE_MAX && fp % arch->word_size == 0;
	check.link_is_in_doubt = arch->link && was_interrupted && link_may_be_unsaved(walk, state, fp);
	check.searched_end = fp;
	/* Code that keeps frame pointers lacks its frame only before it has pushed more than that. */
	if (habit == FRAME_POINTERS_KEPT)
		check.searched_end = MIN(fp, sp + 2 * (uint64_t)arch->word_size);
	return check;
}

/* The frame pointer is a caller's where a function has not built its frame yet, or builds none, and following it would
 * then skip callers. Their return addresses would lie below it, though so may dead ones. */
static bool skips_no_caller(const struct walk *walk, const struct frame_state *state,
			    const struct frame_pointer_check *check)
{
	return check->points_at_stack &&
	       !has_code_address(walk, state, state->registers[state->arch->sp], check->searched_end);
}

const struct cfi_rule *walk_try_late_rule(struct walk *walk, const struct frame_state *state,
					  const struct late_rule *late)
{
	struct cfi_rule *rule = &walk->made_rule;
	struct frame_state caller;

	if (!late_rule_expand(late, state->arch->isa, rule))
		return NULL;
	if (rule->derived_kind != DERIVED_EXIT)
		return rule;
	/* The stack may go on beyond the copy. */
	caller = *state;
	if (!frame_state_step(&caller, rule))
		return frame_return_slot(state, rule, &(uint64_t){ 0 }) ? rule : NULL;
	return walk_map_at(walk, caller.pc - 1) ? rule : NULL;
}

static const struct cfi_rule *make_rule_by_fp(struct walk *walk, const struct arch *arch)
{
	return make_rule(walk, arch, (struct derived_rule){ .kind = DERIVED_BY_FP });
}

/* Few programs read these records, so a JIT's may be wrong. */
static bool has_announced_rule(struct walk *walk, const struct frame_state *state, bool was_interrupted)
{
	const struct unwind_request *request = walk->request;
	struct derived_rule rule =
		jit_announced_rule(request->process->jit, state->pc - !was_interrupted, request->record->time_ns);
	struct frame_state caller;

	if (state->arch->isa != ISA_X86_64 || rule.kind == DERIVED_NONE)
		return false;
	caller = *state;
	return make_rule(walk, state->arch, rule) && frame_state_step(&caller, &walk->made_rule) &&
	       walk_map_at(walk, caller.pc - 1);
}

static const struct cfi_rule *guess_in_generated_code(struct walk *walk, const struct frame_state *state,
						      struct frame frame, bool was_interrupted)
{
	const struct arch *arch = state->arch;
	enum frame_pointer_habit habit = jit_frame_pointer_habit(walk->request->process->jit);
	struct frame_pointer_check check = check_frame_pointer(walk, state, habit, was_interrupted);
	bool passes = !check.link_is_in_doubt && skips_no_caller(walk, state, &check);
	struct derived_rule ahead;
	bool has_looked;

	if (habit != FRAME_POINTERS_KEPT && has_announced_rule(walk, state, was_interrupted))
		return &walk->made_rule;
	/* An arm64 record does not tell its frame's size, which a caller without a record needs. */
	if (passes && (!arch->link || habit == FRAME_POINTERS_KEPT))
		return make_rule_by_fp(walk, arch);
	has_looked = walk_look_ahead(walk, state, frame, &ahead);
	if (has_looked && ahead.kind != DERIVED_NONE)
		return make_rule(walk, arch, ahead);
	if (habit != FRAME_POINTERS_KEPT && !walk->must_wait) {
		struct late_rule late = walk_find_exit(walk, state, was_interrupted);

		if (walk_try_late_rule(walk, state, &late) || (!walk->must_wait && walk_search_frame_end(walk, state)))
			return &walk->made_rule;
	}

	if (check.link_is_in_doubt && check.points_at_stack && link_leads_into(walk, state, frame))
		passes = skips_no_caller(walk, state, &check);
	if (walk->must_wait)
		return NULL;
	if (passes)
		return make_rule_by_fp(walk, arch);
	if (!check.points_at_stack || habit == FRAME_POINTERS_NOT_KEPT)
		return NULL;

	/* Where frame pointers are kept, only a function that was interrupted can be without its frame. */
	if (habit == FRAME_POINTERS_UNKNOWN || (was_interrupted && !has_looked)) {
		if (!walk_push_unknown(walk))
			return NULL;
	}
	return make_rule_by_fp(walk, arch);
}

const struct cfi_rule *walk_guess_rule(struct walk *walk, const struct frame_state *state, struct frame frame,
				       bool was_interrupted)
{
	struct frame_pointer_check check;

	if (frame.image->kind == IMAGE_JIT)
		return guess_in_generated_code(walk, state, frame, was_interrupted);
	check = check_frame_pointer(walk, state, FRAME_POINTERS_NOT_KEPT, was_interrupted);
	if (check.link_is_in_doubt || !skips_no_caller(walk, state, &check))
		return NULL;
	return make_rule_by_fp(walk, state->arch);
}
