#include "daemon/unwind/walk-across.h"

/* The outermost frame may be so large. */
#define ROOT_FRAME_SIZE 512

static struct thread *sampled_thread(const struct walk *walk)
{
	return thread_hash_get(&walk->request->process->threads.by_tid, walk->request->record->tid);
}

void walk_note_root(const struct walk *walk)
{
	struct thread *thread = sampled_thread(walk);
	const struct stack *stack = walk->stack;

	if (thread && !stack->is_truncated)
		thread->root_sp = stack->stack_pointers[stack->depth - 1];
	/* It may have been cut short by this. */
	else if (thread)
		thread->root_sp = 0;
}

/* The kernel's copy goes on beyond the thread's stack, into whatever is mapped there. */
static size_t count_stack_bytes(const struct walk *walk, const struct frame_state *state)
{
	const struct thread *thread = sampled_thread(walk);

	if (!thread || thread->root_sp < state->registers[state->arch->sp])
		return state->stack.left;
	return MIN(state->stack.left, thread->root_sp + ROOT_FRAME_SIZE - state->stack_start);
}

/* A sample goes back to an earlier frame if it could not wait where it was. */
static struct code_walk *find_asked(const struct walk *walk, const struct frame_state *state)
{
	struct code_walk *asked = walk->code_walks;

	while (asked && (asked->start.pc != state->pc || asked->start.sp != state->registers[state->arch->sp]))
		asked = asked->earlier;
	return asked;
}

/* NULL if that is not possible. */
static struct code_walk *ask(struct walk *walk, const struct frame_state *state, bool was_interrupted)
{
	const struct process *process = walk->request->process;
	struct walk_start start = {
		.time_ns = walk->request->record->time_ns,
		.pc = state->pc,
		.sp = state->registers[state->arch->sp],
		.is_interrupted = was_interrupted,
	};
	struct walk_request request = {
		.pid = process->pid,
		.tid = threads_pick_running(&process->threads, process->pid),
		.start = &start,
		.stack = state->stack,
	};
	struct code_walk *asked;

	for (size_t i = 0; i < ARRAY_SIZE(start.registers); i++)
		(void)frame_register(state, i, &start.registers[i]);
	walk->n_stack_bytes = request.stack.left = count_stack_bytes(walk, state);
	cursor_take(&request.stack, start.sp - state->stack_start);
	asked = interpreter_ask_for_walk(process->interpreter, request);
	if (!asked)
		return NULL;
	asked->earlier = walk->code_walks;
	walk->code_walks = asked;
	return asked;
}

/* The code is the runtime's, whatever else is unknown. */
static void push_unnamed(struct walk *walk)
{
	struct function_table *table = &walk->request->process->interpreter->functions;
	uint32_t site = function_table_site(table, (struct walked_frame){ .function = NO_FUNCTION });

	if (site == NO_SITE)
		walk_push_unknown(walk);
	else
		walk_push(walk, (struct frame){ table->image, site });
}

bool walk_across_runtime(struct walk *walk, struct frame_state *state, bool was_interrupted, bool is_guess)
{
	const struct arch *arch = state->arch;
	struct code_walk *asked = find_asked(walk, state);

	if (!asked && walk->request->can_wait)
		asked = ask(walk, state, was_interrupted);
	if (asked && !code_walk_is_answered(asked) && walk->request->can_wait) {
		walk->must_wait = true;
		return false;
	}
	if (!asked || (asked->sites.n == 0 && asked->exit.pc == 0)) {
		if (!is_guess)
			push_unnamed(walk);
		return false;
	}
	VEC_FOREACH(site, &asked->sites)
		if (!walk_push(walk, (struct frame){ asked->image, *site }))
			return false;
	if (asked->exit.pc == 0 || asked->exit.sp <= asked->start.sp)
		return false;
	state->pc = asked->exit.pc;
	state->registers[arch->sp] = asked->exit.sp;
	state->registers[arch->fp] = asked->exit.fp;
	state->known = UINT64_C(1) << arch->sp | UINT64_C(1) << arch->fp;
	return true;
}
