/* Nearly every caller in compiled code is found from the stack pointer or the frame pointer alone. Such a rule fits
 * into the index entry of its address, so a frame costs one cache miss, where the site and its full rule cost three
 * more. */

#include "daemon/unwind/walk.h"

#define WORD_SIZE 8

/* False unless the value is saved in a word below the CFA that a short rule can tell. */
static bool find_saved_word(const struct cfi_value *value, uint8_t *ret_words_below)
{
	*ret_words_below = (uint8_t)(-(uint64_t)value->offset / WORD_SIZE);
	return value->place == CFI_AT_CFA_PLUS && *ret_words_below > 0 &&
	       value->offset == -(int64_t)*ret_words_below * WORD_SIZE;
}

struct short_rule rule_shorten(const struct arch *arch, const struct cfi_rule *rule)
{
	const struct cfi_value *link = cfi_rule_find(rule, rule->return_register), *fp = cfi_rule_find(rule, arch->fp);
	struct short_rule shortened = { .kind = rule->cfa.source == arch->fp ? SHORT_BY_FP : SHORT_BY_SP,
					.cfa_words = (uint16_t)((uint64_t)rule->cfa.offset / WORD_SIZE) };

	if (rule->derived_kind == DERIVED_NONE && !rule->is_signal_frame && !rule->cfa_is_lower_bound &&
	    rule->cfa.place == CFI_IS_REGISTER_PLUS && (rule->cfa.source == arch->sp || rule->cfa.source == arch->fp) &&
	    shortened.cfa_words > 0 && rule->cfa.offset == (int64_t)shortened.cfa_words * WORD_SIZE &&
	    !cfi_rule_find(rule, arch->sp) && link && find_saved_word(link, &shortened.return_words) &&
	    (!fp || find_saved_word(fp, &shortened.fp_words)))
		return shortened;
	return (struct short_rule){ .kind = SHORT_NONE };
}

static struct short_rule short_rule_of(const struct arch *arch, struct frame frame)
{
	const struct cfi_rule *rule = frame_rule(frame);

	if (!rule || rule->is_signal_frame)
		return (struct short_rule){ .kind = SHORT_NONE };
	return frame_is_root(frame, rule) ? (struct short_rule){ .kind = SHORT_ROOT } : rule_shorten(arch, rule);
}

/* Pushes the frame that `pc` returns to. */
static struct short_rule enter(struct walk *walk, const struct arch *arch, uint64_t pc)
{
	uint64_t address;
	struct dso *dso = walk_dso_at(walk, pc - 1, &address);
	struct site_entry *entry = dso && dso->image->kind == IMAGE_ELF ? dso_enter_site(dso, address) : NULL;

	if (!entry || !walk_push(walk, (struct frame){ dso->image, entry->id - 1 }))
		return (struct short_rule){ .kind = SHORT_NONE };
	if (entry->rule.kind == SHORT_UNKNOWN)
		entry->rule = short_rule_of(arch, (struct frame){ dso->image, entry->id - 1 });
	return entry->rule;
}

bool walk_plain_callers(struct walk *walk, const struct frame_state *state)
{
	const struct arch *arch = state->arch;
	uint64_t pc = state->pc, sp = state->registers[arch->sp], fp;
	size_t depth = walk->stack->depth;
	struct short_rule rule;

	if (arch->word_size != WORD_SIZE || state->sp_is_lower_bound || walk->presumed_fp ||
	    !frame_register(state, arch->fp, &fp))
		return false;
	while ((rule = enter(walk, arch, pc)).kind == SHORT_BY_SP || rule.kind == SHORT_BY_FP) {
		uint64_t cfa = (rule.kind == SHORT_BY_FP ? fp : sp) + (uint64_t)rule.cfa_words * WORD_SIZE;

		if (cfa <= TAKE(sp, cfa) ||
		    !frame_memory(state, cfa - (uint64_t)rule.return_words * WORD_SIZE, WORD_SIZE, &pc) ||
		    (rule.fp_words && !frame_memory(state, cfa - (uint64_t)rule.fp_words * WORD_SIZE, WORD_SIZE, &fp)))
			break;
		pc = arch_code_address(arch, pc);
	}
	if (rule.kind != SHORT_ROOT)
		walk->stack->depth = depth;
	return rule.kind == SHORT_ROOT;
}
