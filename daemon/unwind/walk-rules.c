#include "daemon/image/code-flow.h"
#include "daemon/unwind/walk.h"

#define FRAME_SIZE_MAX (8 * MIB)
#define LOOK_AHEAD_SIZE 256

/* A JIT's site keeps what its instructions showed in place of a rule's id. This one says that they showed nothing. */
static const struct derived_rule nothing_ahead = { .kind = DERIVED_NONE, .cfa_words = 1 };

static_assert(sizeof(struct derived_rule) == sizeof(((struct site *)NULL)->rule), "it must fit a site");

const struct cfi_rule *walk_file_rule(struct walk *walk, const struct arch *arch, struct frame frame)
{
	const struct cfi_rule *rule = frame_rule(frame);
	uint64_t address = frame_site(frame)->address;

	if (rule)
		return rule;
	ARRAY_FOREACH(plt, frame.image->layout.plts)
		if (range_has(plt->range, address)) {
			arch->plt_rule(arch, (enum plt_kind)plt->kind, address - plt->range.start, &walk->made_rule);
			return &walk->made_rule;
		}
	return NULL;
}

/* The C library's CFI stops short of its clone system calls, since no rule is true of both threads after them. For the
 * caller, the rule from just before still holds. The new thread, whose result is 0, is at its root. */
const struct cfi_rule *walk_rule_in_clone(struct walk *walk, const struct frame_state *state)
{
	static const struct cfi_rule new_thread = { .is_root = true };
	const struct arch *arch = state->arch;
	const struct cfi_rule *rule;
	struct frame before;

	if (!arch->is_in_system_call(state))
		return NULL;
	before = walk_locate(walk, state->pc - arch->system_call_size - 1);
	rule = before.image ? frame_rule(before) : NULL;
	return rule && state->registers[arch->system_call_result] == 0 ? &new_thread : rule;
}

static const struct cfi_rule *make_rule(struct walk *walk, const struct arch *arch, struct derived_rule rule)
{
	return derived_rule_expand(rule, arch->word_size, &walk->made_rule) ? &walk->made_rule : NULL;
}

static bool has_code_address(const struct walk *walk, const struct frame_state *state, uint64_t start, uint64_t end)
{
	uint64_t word;

	for (uint64_t slot = start; slot < end && frame_memory(state, slot, state->arch->word_size, &word);
	     slot += state->arch->word_size)
		if (walk_map_at(walk, word))
			return true;
	return false;
}

/* False if the instructions cannot be had, or not yet. Only announced code is known to stay as it is. */
static bool look_ahead(struct walk *walk, const struct frame_state *state, struct frame frame, struct derived_rule *ret)
{
	const struct unwind_request *request = walk->request;
	struct memory_request wanted = {
		request->record->pid, request->record->tid, state->pc, state->pc, LOOK_AHEAD_SIZE, 0
	};
	struct site *site = frame_site(frame);
	const struct memory_reading *reading;
	const struct memory_view *view;

	memcpy(ret, &site->rule, sizeof(*ret));
	if (site->rule != 0)
		return true;
	view = live_memory_find(request->memory, &wanted);
	if (!memory_view_after(view, request->record->time_ns) && walk_ask_for_memory(walk, &wanted))
		return false;
	view = live_memory_find(request->memory, &wanted);
	if (!view)
		return false;
	reading = view->latest.bytes.n > 0 ? &view->latest : &view->earlier;
	if (!memory_reading_is_near(reading, request->record->time_ns))
		return false;
	*ret = code_flow_look_ahead(cursor_over(reading->bytes.items, reading->bytes.n), state->arch->word_size);
	if (site->name != 0)
		memcpy(&site->rule, ret->kind == DERIVED_NONE ? &nothing_ahead : ret, sizeof(*ret));
	return true;
}

/* The frame pointer is a caller's where a function has not built its frame yet, or builds none, and following it would
 * then skip callers. Their return addresses would lie below it, though so may dead ones. */
const struct cfi_rule *walk_guess_rule(struct walk *walk, const struct frame_state *state, struct frame frame,
				       bool was_interrupted)
{
	const struct arch *arch = state->arch;
	uint64_t sp = state->registers[arch->sp], fp = 0;
	bool points_at_stack = frame_register(state, arch->fp, &fp) && fp >= sp && fp - sp < FRAME_SIZE_MAX &&
			       fp % arch->word_size == 0;
	enum frame_pointer_habit habit = frame.image->kind == IMAGE_JIT
						 ? jit_frame_pointer_habit(walk->request->process->jit)
						 : FRAME_POINTERS_NOT_KEPT;
	uint64_t checked_end = habit == FRAME_POINTERS_KEPT ? MIN(fp, sp + 2 * (uint64_t)arch->word_size) : fp;
	const struct derived_rule by_fp = { .kind = DERIVED_BY_FP };
	struct derived_rule ahead;
	bool has_looked;

	if (points_at_stack && !has_code_address(walk, state, sp, checked_end))
		return make_rule(walk, arch, by_fp);
	if (frame.image->kind != IMAGE_JIT)
		return NULL;
	has_looked = look_ahead(walk, state, frame, &ahead);
	if (has_looked && ahead.kind != DERIVED_NONE)
		return make_rule(walk, arch, ahead);
	if (walk->must_wait || !points_at_stack || habit == FRAME_POINTERS_NOT_KEPT)
		return NULL;
	/* Where frame pointers are kept, only a function that was interrupted can be without its frame. */
	if ((habit == FRAME_POINTERS_UNKNOWN || (was_interrupted && !has_looked)) && !walk_push(walk, (struct frame){}))
		return NULL;
	return make_rule(walk, arch, by_fp);
}
