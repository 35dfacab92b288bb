#include "daemon/unwind/walk-plain.h"

#define WORD_SIZE 8

static const struct short_rule no_short_rule = { .kind = SHORT_NONE };

/* False unless the value is saved in a word below the CFA that a short rule can tell. */
static bool find_saved_word(const struct cfi_value *value, uint8_t *ret_words_below)
{
	*ret_words_below = (uint8_t)(-(uint64_t)value->offset / WORD_SIZE);
	return value->place == CFI_AT_CFA_PLUS && *ret_words_below > 0 &&
	       value->offset == -(int64_t)*ret_words_below * WORD_SIZE;
}

struct short_rule rule_shorten(const struct arch *arch, const struct cfi_rule *rule)
{
	const struct cfi_value *link = cfi_rule_find(rule, rule->return_register);
	const struct cfi_value *fp = cfi_rule_find(rule, arch->fp);
	struct short_rule shortened = {
		.kind = rule->cfa.source == arch->fp ? SHORT_BY_FP : SHORT_BY_SP,
		.cfa_words = (uint16_t)((uint64_t)rule->cfa.offset / WORD_SIZE),
	};

	if (rule->derived_kind != DERIVED_NONE || rule->is_signal_frame || rule->cfa_is_lower_bound)
		return no_short_rule;
	if (rule->cfa.place != CFI_IS_REGISTER_PLUS || (rule->cfa.source != arch->sp && rule->cfa.source != arch->fp))
		return no_short_rule;
	/* The field may be too narrow for the offset. */
	if (shortened.cfa_words == 0 || rule->cfa.offset != (int64_t)shortened.cfa_words * WORD_SIZE)
		return no_short_rule;
	if (cfi_rule_find(rule, arch->sp) || rule_is_of_unwinder(rule))
		return no_short_rule;
	if (!link || !find_saved_word(link, &shortened.return_words))
		return no_short_rule;
	if (fp && !find_saved_word(fp, &shortened.fp_words))
		return no_short_rule;
	return shortened;
}

static struct short_rule short_rule_of(const struct arch *arch, struct frame frame)
{
	const struct cfi_rule *rule = frame_rule(frame);

	if (!rule || rule->is_signal_frame)
		return no_short_rule;
	if (frame_is_root(frame, rule))
		return (struct short_rule){ .kind = SHORT_ROOT };
	return rule_shorten(arch, rule);
}

/* Pushes the frame that `pc` returns to. */
static struct short_rule enter(struct walk *walk, const struct arch *arch, uint64_t pc, uint64_t sp)
{
	struct site_entry *entry;
	struct frame frame;
	uint64_t address;
	struct dso *dso;

	dso = walk_dso_at(walk, pc - 1, &address);
	if (!dso || dso->image->kind != IMAGE_ELF)
		return no_short_rule;
	entry = dso_enter_site(dso, address);
	if (!entry)
		return no_short_rule;
	frame = (struct frame){ dso->image, entry->id - 1 };
	if (!stack_push(walk->stack, frame, sp))
		return no_short_rule;
	if (entry->rule.kind == SHORT_UNKNOWN)
		entry->rule = short_rule_of(arch, frame);
	return entry->rule;
}

static bool read_below(const struct frame_state *state, uint64_t cfa, unsigned n_words, uint64_t *ret)
{
	return frame_memory(state, cfa - (uint64_t)n_words * WORD_SIZE, WORD_SIZE, ret);
}

static bool reaches_root(struct walk *walk, const struct frame_state *state, uint64_t fp)
{
	const struct arch *arch = state->arch;
	uint64_t pc = state->pc, sp = state->registers[arch->sp];

	for (;;) {
		struct short_rule rule = enter(walk, arch, pc, sp);
		uint64_t cfa;

		if (rule.kind != SHORT_BY_SP && rule.kind != SHORT_BY_FP)
			return rule.kind == SHORT_ROOT;
		cfa = (rule.kind == SHORT_BY_FP ? fp : sp) + (uint64_t)rule.cfa_words * WORD_SIZE;
		/* A caller's frame lies above its callee's. */
		if (cfa <= sp)
			return false;
		sp = cfa;
		if (!read_below(state, cfa, rule.return_words, &pc))
			return false;
		if (rule.fp_words > 0 && !read_below(state, cfa, rule.fp_words, &fp))
			return false;
		pc = arch_code_address(arch, pc);
	}
}

bool walk_plain_callers(struct walk *walk, const struct frame_state *state)
{
	const struct arch *arch = state->arch;
	size_t depth = walk->stack->depth;
	uint64_t fp;

	assert(!walk->must_wait);
	if (arch->word_size != WORD_SIZE || state->sp_is_lower_bound || walk->presumed_fp)
		return false;
	if (!frame_register(state, arch->fp, &fp))
		return false;
	if (reaches_root(walk, state, fp))
		return true;

	/* The full rules will come to a file that is not ready too, and with the registers to go on from there. */
	walk->stack->depth = depth;
	walk->must_wait = false;
	walk->awaited = NULL;
	walk->last_map = NULL;
	return false;
}
