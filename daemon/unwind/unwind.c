#include "daemon/unwind/walk.h"

/* In an exec or an exit, the kernel still reports the user registers of a program whose memory has gone. */
static bool user_side_has_gone(const struct walk *walk, uint64_t pc, const struct frame_state *state)
{
	const struct record *record = walk->request->record;
	const struct process *process = walk->request->process;

	if (!record->sample.in_kernel)
		return false;
	if (process && record->time_ns <= process->loaded_ns)
		return true;
	if (record->sample.stack.left > 0)
		return false;
	/* A system call is made with something on the stack, but a new arm64 thread has not touched its own yet. */
	if (state && state->arch->is_in_system_call(state) && !(state->arch->link && state->arch->is_new_thread(state)))
		return true;
	return process && (threads_has_exited(&process->threads, record->tid, record->time_ns) ||
			   (process->began_with_exec && !walk_map_at(walk, pc)));
}

static void add_kernel_frames(struct walk *walk)
{
	const struct record *record = walk->request->record;
	const struct sample *sample = &record->sample;
	struct catalog *catalog = walk->request->catalog;

	for (struct cursor chain = sample->kernel_chain; chain.left > 0;)
		walk_push(walk, catalog_kernel_frame(catalog, cursor_u64(&chain) - (walk->stack->depth > 0),
						     record->time_ns));
	if (walk->stack->depth == 0 && sample->in_kernel)
		walk_push(walk, sample->in_guest ? (struct frame){}
						 : catalog_kernel_frame(catalog, sample->ip, record->time_ns));
}

/* True if it reaches a root: in the copy, or beyond that along the kernel's chain. */
static bool walk_user_stack(struct walk *walk, const struct frame_state *leaf)
{
	struct frame_state state = *leaf;
	enum walk_end end = walk_from_leaf(walk, &state);

	if (end != END_OF_BYTES)
		return end == END_ROOT;
	return walk_rest_of_chain(walk, leaf, &state, walk->rule);
}

static void add_user_frames(struct walk *walk)
{
	const struct sample *sample = &walk->request->record->sample;
	struct cursor chain = sample->user_chain;
	struct stack *stack = walk->stack;
	struct frame_state state;

	if (chain.left == 0 && !sample->in_kernel)
		chain = cursor_over(&sample->ip, sizeof(sample->ip));

	if (frame_state_from_sample(sample, &state)) {
		stack->has_user_frames = !user_side_has_gone(walk, state.pc, &state);
		stack->is_truncated = stack->has_user_frames && !walk_user_stack(walk, &state);
	} else if (chain.left > 0) {
		struct cursor first = chain;

		stack->has_user_frames = !user_side_has_gone(walk, cursor_u64(&first), NULL);
		stack->is_truncated = stack->has_user_frames && !walk_whole_chain(walk, chain);
	} else {
		/* A recording without call graphs has one address for each sample. */
		stack->is_truncated = sample->kernel_chain.left == 0;
	}
}

bool unwind(const struct unwind_request *request, struct stack *stack, struct mapping **ret_awaited)
{
	size_t n_kernel_frames;
	struct walk walk;

	/* The rule is large, and is filled before it is used. */
	memset(&walk, 0, offsetof(struct walk, made_rule));
	walk.request = request;
	walk.stack = stack;
	stack->depth = 0;
	stack->has_user_frames = false;
	stack->is_truncated = request->record->sample.kernel_chain_cut;
	add_kernel_frames(&walk);
	n_kernel_frames = stack->depth;
	if (!stack->is_truncated)
		add_user_frames(&walk);
	if (request->record->sample.precise_ip != 0 && !walk.must_wait)
		walk_undo_skid(&walk, n_kernel_frames);
	*ret_awaited = walk.awaited;
	return !walk.must_wait;
}
