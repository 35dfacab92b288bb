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

bool walk_over_go_switch(struct walk *walk, struct frame_state *state)
{
	const struct sample *sample = sample_of(walk);
	struct frame_state other;

	if (state->arch->isa != ISA_X86_64)
		return false;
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
	lack.is_in_go |= walk->lacks_go_caller;
	if (lack.is_deep || lack.is_in_go || lack.switch_slot != 0)
		stack_orders_note_lack(orders, process->pid, process_uid_at(process, FOREVER_NS), lack);
}
