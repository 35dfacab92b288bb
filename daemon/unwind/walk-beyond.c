#include "daemon/unwind/walk-beyond.h"

#define WORD 8

/* A runtime's own walk does not tell why it has ended. One of so many frames has used up the copy. */
#define WALKED_FRAMES_MIN 200

static const struct sample *sample_of(const struct walk *walk)
{
	return &walk->request->record->sample;
}

static struct frame_state on_other_stack(const struct sample *sample, struct frame_state state)
{
	uint64_t *sp = &state.registers[state.arch->sp];

	state.stack_start = sample->other_start;
	state.stack = sample->other_stack;
	state.is_on_other_stack = true;
	/* A caller's frame must seem to lie higher. */
	if (*sp - state.stack_start >= state.stack.left)
		*sp = state.stack_start;
	return state;
}

bool walk_switch_stacks(const struct walk *walk, struct frame_state *state, const struct cfi_rule *rule)
{
	const struct sample *sample = sample_of(walk);
	uint64_t slot;

	if (state->is_on_other_stack || !frame_return_slot(state, rule, &slot) ||
	    slot - sample->other_start >= sample->other_stack.left)
		return false;
	*state = on_other_stack(sample, *state);
	return true;
}

void walk_restore_bytes(const struct walk *walk, struct frame_state *state)
{
	state->stack = state->is_on_other_stack ? sample_of(walk)->other_stack : sample_of(walk)->stack;
}

/* It is the caller's if the frame of the function that it leads to ends at the frame pointer. */
static bool take_go_return_address(struct walk *walk, struct frame_state *state, uint64_t slot)
{
	const struct cfi_rule *rule;
	uint64_t pc, fp;
	struct frame frame;

	if (!frame_memory(state, slot, WORD, &pc) || !frame_register(state, state->arch->fp, &fp))
		return false;
	frame = walk_locate(walk, pc - 1);
	rule = frame.image ? frame_rule(frame) : NULL;
	if (!rule || !rule_is_go(rule) || slot + (uint64_t)rule->cfa.offset - WORD != fp)
		return false;
	state->pc = pc;
	state->registers[state->arch->sp] = slot + WORD;
	return true;
}

/* For a function that has switched without a frame of its own, so that the frame pointer would skip its caller. */
static bool find_skipped_caller(struct walk *walk, struct frame_state *state)
{
	const struct sample *sample = sample_of(walk);
	struct frame_state other;

	if (take_go_return_address(walk, state, state->registers[state->arch->sp]))
		return true;
	other = on_other_stack(sample, *state);
	if (!state->is_on_other_stack && take_go_return_address(walk, &other, sample->other_start + WORD)) {
		*state = other;
		return true;
	}
	walk->lacks_go_caller = true;
	return false;
}

/* Gives the state whichever of the sample's stacks has the word at that address. */
static bool choose_stack(const struct walk *walk, const struct go_callback *callback, struct frame_state *state,
			 uint64_t address)
{
	state->is_on_other_stack = address - callback->first_start >= sample_of(walk)->stack.left;
	state->stack_start = state->is_on_other_stack ? sample_of(walk)->other_start : callback->first_start;
	walk_restore_bytes(walk, state);
	return frame_memory(state, address, WORD, &address);
}

/* NULL unless the word there is an address in one of Go's functions. */
static const struct cfi_rule *read_go_address(struct walk *walk, struct frame_state *state, uint64_t slot)
{
	struct frame frame =
		frame_memory(state, slot, WORD, &state->pc) ? walk_locate(walk, state->pc) : (struct frame){};
	const struct cfi_rule *rule = frame.image ? frame_rule(frame) : NULL;

	return rule && (rule_is_go(rule) || rule->is_root) ? rule : NULL;
}

/* The frame pointer that C has kept is stale if the callback has moved the goroutine's stack, so it is not used. */
static bool return_to_goroutine(struct walk *walk, struct frame_state *state, struct go_callback *callback)
{
	uint64_t slot = TAKE(callback->return_slot, 0);
	const struct cfi_rule *rule =
		choose_stack(walk, callback, state, slot) ? read_go_address(walk, state, slot) : NULL;

	/* A function that is never called stands in for the one that has switched. */
	if (rule && !rule->is_root) {
		slot += (uint64_t)rule->cfa.offset;
		rule = read_go_address(walk, state, slot);
	}
	/* No code lies there, so the walk ends with a mark. */
	if (!rule) {
		state->pc = UINT64_MAX;
		return true;
	}
	state->registers[state->arch->sp] = slot + WORD;
	state->registers[state->arch->fp] = slot + (uint64_t)rule->cfa.offset - WORD;
	return true;
}

/* The callback's frame on the goroutine's stack returns to where Go has called C. Its twin, at the frame pointer,
 * returns to the C code. */
static bool leave_callback(struct walk *walk, struct frame_state *state, struct go_callback *callback)
{
	const uint64_t size = (uint64_t)walk->rule->cfa.offset;
	uint64_t slot = state->registers[state->arch->sp] + size - WORD, fp = 0;
	struct frame_state twin = *state;

	if (frame_register(state, state->arch->fp, &fp) && fp + WORD == slot)
		return false;
	callback->return_slot = slot;
	if (choose_stack(walk, callback, &twin, fp)) {
		twin.registers[twin.arch->sp] = fp + 2 * WORD - size;
		*state = twin;
		return false;
	}
	walk->lacks_c_callers = true;
	return walk_push_unknown(walk) && return_to_goroutine(walk, state, callback);
}

bool walk_over_go_switch(struct walk *walk, struct frame_state *state, struct go_callback *callback)
{
	if (walk->rule->derived_kind < DERIVED_GO_BY_FP || state->arch->isa != ISA_X86_64)
		return false;
	if (walk->rule->derived_kind == DERIVED_GO_CALLBACK)
		return leave_callback(walk, state, callback);
	if (rule_leaves_goroutine(walk->rule) && callback->return_slot != 0)
		return return_to_goroutine(walk, state, callback);
	return walk->rule->derived_kind == DERIVED_GO_SWITCH && find_skipped_caller(walk, state);
}

void walk_note_signal_frame(struct walk *walk, const struct frame_state *state)
{
	uint64_t slot = state->registers[state->arch->sp] + X86_SIGNAL_SP_OFFSET, old_sp;

	/* On one stack, the kernel's frame lies just below the old stack pointer. */
	if (state->arch->isa == ISA_X86_64 && !state->is_on_other_stack && frame_memory(state, slot, WORD, &old_sp) &&
	    old_sp - state->stack_start >= state->stack.left)
		walk->lack.switch_slot = slot;
}

void walk_note_end_of_bytes(struct walk *walk, const struct frame_state *last)
{
	uint64_t slot;

	walk->lack.is_deep = !last->is_on_other_stack && frame_return_slot(last, walk->rule, &slot) &&
			     slot - last->stack_start < ORDER_DEPTH_MAX;
	walk->lack.is_in_go = walk->has_go_frames;
}

void walk_report_reach(const struct walk *walk)
{
	const struct unwind_request *request = walk->request;
	struct stack_orders *orders = &request->catalog->stack_orders;
	const struct process *process = request->process;
	const struct sample *sample = sample_of(walk);
	const struct stack *stack = walk->stack;
	struct stack_lack lack = walk->lack;

	if (!process_is_running(process) || sample->is_off_cpu || arch_native()->isa != ISA_X86_64)
		return;
	if (sample->is_stack_extended || sample->other_stack.left > 0) {
		bool is_main_root = !stack->is_truncated && request->record->tid == process->pid;

		stack_orders_note_use(orders, process->pid, !stack->is_truncated,
				      is_main_root ? stack->stack_pointers[stack->depth - 1] : 0);
	}
	if (!stack->is_truncated)
		lack = (struct stack_lack){};
	else if (walk->code_walks && stack->depth >= WALKED_FRAMES_MIN)
		lack.is_deep = true;
	lack.is_in_go |= walk->lacks_go_caller || walk->lacks_c_callers;
	lack.is_in_callback = walk->lacks_c_callers;
	if (lack.is_deep || lack.is_in_go || lack.switch_slot != 0)
		stack_orders_note_lack(orders, process->pid, process_uid_at(process, FOREVER_NS), lack);
}
