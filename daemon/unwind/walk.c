#include "daemon/unwind/walk.h"

#define RED_ZONE_SEARCH_SIZE 4096

const struct map *walk_map_at(const struct walk *walk, uint64_t address)
{
	const struct unwind_request *request = walk->request;

	return request->process ? maps_find(request->process->maps, address, request->record->time_ns) : NULL;
}

static struct frame locate_generated(struct walk *walk, const struct map *map, uint64_t address)
{
	const struct unwind_request *request = walk->request;
	struct jit *jit = process_jit(request->process, request->catalog);

	if (jit && request->can_wait)
		walk->must_wait |= process_prepare_jit(request->process, request->record->time_ns);
	return jit && !walk->must_wait ? jit_frame(jit, address, request->record->time_ns, map->start)
				       : (struct frame){};
}

bool walk_enter_map(struct walk *walk, uint64_t address)
{
	const struct map *map = walk_map_at(walk, address);

	if (!map)
		return false;
	process_open_mapping(walk->request->process, map->mapping);
	walk->last_map = map;
	walk->last_dso = mapping_dso(map->mapping);
	if (!walk->last_dso && walk->request->can_wait) {
		walk->must_wait = true;
		walk->awaited = map->mapping;
	} else if (!walk->last_dso) {
		walk->last_dso = mapping_unread_dso(map->mapping);
	}
	return true;
}

struct frame walk_locate(struct walk *walk, uint64_t address)
{
	uint64_t own_address;
	struct dso *dso = walk_dso_at(walk, address, &own_address);

	if (!dso)
		return (struct frame){};
	if (dso->image->kind == IMAGE_JIT)
		return locate_generated(walk, walk->last_map, address);
	return dso_frame(dso, own_address);
}

/* makecontext() has a coroutine "return" to the first instruction of a function, which no call can precede. */
static bool is_coroutine_start(struct walk *walk, const struct frame_state *state, struct frame before)
{
	struct frame frame = before.image->kind == IMAGE_ELF ? walk_locate(walk, state->pc) : (struct frame){};
	const struct cfi_rule *rule = frame.image ? frame_rule(frame) : NULL;

	return rule && rule->derived_kind == DERIVED_NONE && !rule->is_signal_frame && !frame_is_root(before, NULL) &&
	       rule->cfa.place == CFI_IS_REGISTER_PLUS &&
	       rule->cfa.offset == (state->arch->link ? 0 : state->arch->word_size);
}

static bool returns_through_link(const struct arch *arch, const struct cfi_rule *rule)
{
	const struct cfi_value *value = arch->link && rule ? cfi_rule_find(rule, rule->return_register) : NULL;

	return value && !rule->is_root && value->place == CFI_IS_REGISTER_PLUS && value->source == arch->link;
}

enum entry {
	ENTERED_ROOT,
	ENTERED_CODE, /* the walk has its rule, or NULL */
	ENTERED_NOTHING,
};

/* Pushes the frame that the state is in. */
static enum entry enter(struct walk *walk, const struct frame_state *state, bool was_interrupted, bool is_leaf)
{
	/* A return address may be past the end of a function that never returns. */
	struct frame frame = walk_locate(walk, state->pc - !was_interrupted);
	bool callee_has_cfi = walk->rule && walk->rule->derived_kind == DERIVED_NONE && !was_interrupted;
	const struct cfi_rule *rule;

	walk->rule = NULL;
	if (!frame.image) {
		if (is_leaf)
			walk_push(walk, frame);
		return ENTERED_NOTHING;
	}
	rule = walk_file_rule(walk, state->arch, frame) ?: is_leaf ? walk_rule_in_clone(walk, state) : NULL;
	if (rule && state->arch->link)
		rule = walk_mend_resolver_rule(walk, state, rule);
	/* A function that has not saved its link register has made no call. */
	if ((!rule || returns_through_link(state->arch, rule)) && callee_has_cfi &&
	    is_coroutine_start(walk, state, frame))
		return walk_push(walk, walk_locate(walk, state->pc)) ? ENTERED_ROOT : ENTERED_CODE;
	/* A signal handler "returns" to the first instruction of its trampoline. */
	if (!walk_push(walk, rule && rule->is_signal_frame && !was_interrupted ? walk_locate(walk, state->pc) : frame))
		return ENTERED_CODE;
	if (frame_is_root(frame, rule))
		return ENTERED_ROOT;
	walk->rule = rule ?: walk_guess_rule(walk, state, frame, was_interrupted);
	return ENTERED_CODE;
}

/* A Go function has saved the frame pointer only between its prologue and its epilogue. */
static void restore_go_frame_pointer(struct walk *walk, struct frame_state *state, const struct cfi_rule *rule)
{
	const struct arch *arch = state->arch;
	uint64_t slot = go_frame_pointer_slot(state, rule);
	uint64_t *fp = &state->registers[arch->fp];

	if (*fp != slot || (arch->link && rule->cfa.offset == 0) || frame_memory(state, slot, arch->word_size, fp))
		return;
	/* This is right unless the caller has switched stacks. */
	if (arch->link)
		*fp = walk->presumed_fp = slot + (uint64_t)rule->cfa.offset;
}

static bool caller_is_beyond_bytes(const struct walk *walk, const struct frame_state *state,
				   const struct cfi_rule *rule)
{
	const struct arch *arch = state->arch;
	uint64_t slot, return_address;

	if (rule->cfa.source == arch->fp && walk->presumed_fp && state->registers[arch->fp] == walk->presumed_fp)
		return true;
	return frame_return_slot(state, rule, &slot) && !frame_memory(state, slot, arch->word_size, &return_address);
}

/* musl's entry code clears both registers, and jumps instead of calling. */
static bool is_above_outermost(const struct frame_state *state)
{
	uint64_t fp;

	return state->arch->link && state->pc == 0 && !state->sp_is_lower_bound &&
	       frame_register(state, state->arch->fp, &fp) && fp == 0;
}

static bool is_guess(const struct cfi_rule *rule)
{
	return rule->derived_kind == DERIVED_BY_SP || rule->derived_kind == DERIVED_BY_FP ||
	       rule->derived_kind == DERIVED_PROLOGUE;
}

/* Steps by `rule` from the frame last pushed, and pushes its callers. A wrong guess soon leads to something that is not
 * code, and all that came of it is then taken back. */
static enum walk_end walk_callers(struct walk *walk, struct frame_state *state, const struct cfi_rule *rule)
{
	size_t certain_depth = SIZE_MAX;
	enum entry entry = ENTERED_CODE;
	bool is_first = true;

	for (; rule; rule = walk->rule) {
		bool was_interrupted = rule_interrupts_caller(rule);

		walk->rule = rule;
		if (!frame_state_settle_sp(state, rule))
			break;
		if (caller_is_beyond_bytes(walk, state, rule))
			return END_OF_BYTES;
		if (is_guess(rule))
			certain_depth = MIN(certain_depth, walk->stack->depth);
		if (rule_is_go(rule))
			restore_go_frame_pointer(walk, state, rule);
		entry = ENTERED_NOTHING;
		if (!frame_state_step(state, rule) ||
		    (rule->derived_kind == DERIVED_GO_SWITCH && !walk_push(walk, (struct frame){})))
			break;
		if (is_above_outermost(state) ||
		    (!was_interrupted && TAKE(is_first, false) && walk_plain_callers(walk, state)))
			return END_ROOT;
		entry = enter(walk, state, was_interrupted, false);
	}
	if (entry == ENTERED_NOTHING)
		walk->stack->depth = MIN(walk->stack->depth, certain_depth);
	return entry == ENTERED_ROOT ? END_ROOT : END_LOST;
}

/* OpenSSL's SHA-2 code keeps a pointer to its return address just below the stack pointer, where the kernel does not
 * copy, and the same pointer in its frame. So if all words of the frame that point at a code address agree, they are
 * that pointer. 0 if there is none, or if they differ. */
static uint64_t find_saved_stack_pointer(const struct walk *walk, const struct frame_state *leaf)
{
	uint64_t end = leaf->stack_start + RED_ZONE_SEARCH_SIZE, found = 0, word, target;
	unsigned size = leaf->arch->word_size;

	for (uint64_t slot = leaf->stack_start; slot < end && frame_memory(leaf, slot, size, &word); slot += size) {
		if (word <= slot || word - leaf->stack_start > RED_ZONE_SEARCH_SIZE)
			continue;
		if (!frame_memory(leaf, word, size, &target) || !walk_map_at(walk, target))
			continue;
		if (found != 0 && word != found)
			return 0;
		found = word;
		end = word;
	}
	return found;
}

static enum walk_end walk_past_red_zone(struct walk *walk, struct frame_state *state, int64_t addend)
{
	uint64_t saved_sp = find_saved_stack_pointer(walk, state);
	size_t depth = walk->stack->depth;
	struct cfi_rule rule;

	if (saved_sp == 0)
		return END_LOST;
	memcpy(&rule, walk->rule, cfi_rule_size(walk->rule));
	rule.cfa = (struct cfi_value){ .place = CFI_IS_REGISTER_PLUS,
				       .source = (uint16_t)state->arch->sp,
				       .offset = (int64_t)(saved_sp - state->stack_start) + addend };
	if (walk_callers(walk, state, &rule) == END_ROOT)
		return END_ROOT;
	walk->stack->depth = depth;
	return END_LOST;
}

/* On arm64 the rules go on past a clone, so a new thread seems to return to its parent's caller, and no further. The
 * child of a vfork has the same registers, and its callers are real. */
static enum walk_end walk_after_clone(struct walk *walk, struct frame_state *state)
{
	size_t depth = walk->stack->depth;
	enum walk_end end = walk_callers(walk, state, walk->rule);

	if (walk->stack->depth > depth + 1)
		return end;
	walk->stack->depth = depth;
	return END_ROOT;
}

enum walk_end walk_from_leaf(struct walk *walk, struct frame_state *state)
{
	int64_t addend;

	if (enter(walk, state, true, true) == ENTERED_ROOT)
		return END_ROOT;
	if (walk->rule && cfa_is_in_red_zone(state->arch, walk->rule, &addend))
		return walk_past_red_zone(walk, state, addend);
	if (returns_through_link(state->arch, walk->rule) && state->arch->is_new_thread(state))
		return walk_after_clone(walk, state);
	return walk_callers(walk, state, walk->rule);
}
