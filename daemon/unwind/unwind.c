#include "daemon/unwind/unwind.h"

#include "daemon/machine/process-interpreter.h"
#include "daemon/unwind/walk-across.h"
#include "daemon/unwind/walk-beyond.h"
#include "daemon/unwind/walk-chain.h"
#include "daemon/unwind/walk-copy.h"
#include "daemon/unwind/walk-runtimes.h"
#include "daemon/unwind/walk-skid.h"

/* In the order in which a sample goes through them. */
enum stage {
	STAGE_LEAF,    /* the kernel's frames, and the first of the user side */
	STAGE_CALLERS, /* on from a position in the copy */
	STAGE_SKID,
	STAGE_RUNTIMES,
	STAGE_DONE,
};

struct saved_frame {
	struct frame frame; /* it holds a reference */
	uint64_t stack_pointer;
};

/* The state of a walk, as it was before it had to wait. */
struct unwind_checkpoint {
	enum stage stage;
	struct walk_position position; /* for STAGE_CALLERS */
	uint64_t presumed_fp;
	uint32_t runtimes;
	bool has_user_frames, is_truncated;
	size_t n_kernel_frames, depth;
	struct saved_frame frames[];
};

static size_t checkpoint_size(size_t depth)
{
	return sizeof(struct unwind_checkpoint) + depth * sizeof(struct saved_frame);
}

static void checkpoint_free(struct unwind_checkpoint *checkpoint)
{
	if (!checkpoint)
		return;
	for (size_t level = 0; level < checkpoint->depth; level++)
		image_unref(checkpoint->frames[level].frame.image);
	free(checkpoint);
}

/* NULL without memory. */
static struct unwind_checkpoint *checkpoint_new(const struct walk *walk, enum stage stage,
						const struct walk_position *position)
{
	const struct stack *stack = walk->stack;
	struct unwind_checkpoint *checkpoint = malloc(checkpoint_size(stack->depth));

	if (!checkpoint)
		return NULL;
	*checkpoint = (struct unwind_checkpoint){
		.stage = stage,
		.presumed_fp = walk->presumed_fp,
		.runtimes = walk->runtimes,
		.has_user_frames = stack->has_user_frames,
		.is_truncated = stack->is_truncated,
		.n_kernel_frames = walk->n_kernel_frames,
		.depth = stack->depth,
	};
	if (stage == STAGE_CALLERS)
		checkpoint->position = *position;
	for (size_t level = 0; level < stack->depth; level++) {
		checkpoint->frames[level] = (struct saved_frame){ stack->frames[level], stack->stack_pointers[level] };
		if (stack->frames[level].image)
			image_ref(stack->frames[level].image);
	}
	return checkpoint;
}

static void checkpoint_restore(const struct unwind_checkpoint *checkpoint, struct walk *walk)
{
	struct stack *stack = walk->stack;

	walk->presumed_fp = checkpoint->presumed_fp;
	walk->runtimes = checkpoint->runtimes;
	walk->n_kernel_frames = checkpoint->n_kernel_frames;
	stack->has_user_frames = checkpoint->has_user_frames;
	stack->is_truncated = checkpoint->is_truncated;
	for (size_t level = 0; level < checkpoint->depth; level++)
		stack_push(stack, checkpoint->frames[level].frame, checkpoint->frames[level].stack_pointer);
}

void unwind_progress_done(struct unwind_progress *progress)
{
	mapping_unref(TAKE_PTR(progress->awaited));
	checkpoint_free(TAKE_PTR(progress->checkpoint));
	code_walk_free(TAKE_PTR(progress->code_walks));
}

size_t unwind_progress_bytes(const struct unwind_progress *progress)
{
	return progress->checkpoint ? checkpoint_size(progress->checkpoint->depth) : 0;
}

bool unwind_is_worth_resuming(const struct unwind_progress *progress)
{
	if (progress->code_walks && !code_walk_is_answered(progress->code_walks))
		return false;
	return !progress->awaited || mapping_dso(progress->awaited);
}

/* In an exec or an exit, the kernel still reports the user registers of a program whose memory has gone. `state` is
 * NULL for a sample that has only a chain. */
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
	if (!process)
		return false;
	if (threads_has_exited(&process->threads, record->tid, record->time_ns))
		return true;
	return process->began_with_exec && !walk_map_at(walk, pc);
}

static void add_kernel_frames(struct walk *walk)
{
	const struct record *record = walk->request->record;
	const struct sample *sample = &record->sample;
	struct catalog *catalog = walk->request->catalog;
	struct stack *stack = walk->stack;

	for (struct cursor chain = sample->kernel_chain; chain.left > 0;) {
		uint64_t address = cursor_u64(&chain);

		/* A return address may be past the end of a function that never returns. */
		if (stack->depth > 0 || sample->is_off_cpu)
			address--;
		walk_push(walk, kernel_code_frame(&catalog->kernel, address, record->time_ns));
	}
	for (struct cursor names = sample->kernel_names; names.left > 0;)
		walk_push(walk, kernel_code_frame_named(&catalog->kernel, cursor_string(&names)));
	/* A kernel can lack an unwinder for other threads. */
	if (stack->depth == 0 && sample->is_off_cpu) {
		walk_push(walk, kernel_code_frame_named(&catalog->kernel, ""));
	} else if (stack->depth == 0 && sample->in_kernel) {
		if (sample->in_guest)
			walk_push_unknown(walk);
		else
			walk_push(walk, kernel_code_frame(&catalog->kernel, sample->ip, record->time_ns));
	}
	walk->n_kernel_frames = stack->depth;
}

/* Beyond the copy, a root may still be reached along the kernel's chain. */
static void finish_user_frames(struct walk *walk, const struct frame_state *leaf, const struct walk_position *position,
			       enum walk_end end)
{
	const struct frame_state *last = &position->state;

	if (end == END_OF_BYTES) {
		walk_note_end_of_bytes(walk, last);
		walk->stack->is_truncated = !walk_rest_of_chain(walk, leaf, last);
	} else {
		walk->stack->is_truncated = end != END_ROOT;
	}
	if (!walk->must_wait)
		walk_report_reach(walk);
}

/* For a sample without user registers. */
static void add_user_chain(struct walk *walk)
{
	const struct sample *sample = &walk->request->record->sample;
	struct cursor chain = sample->user_chain, first;

	/* A recording without call graphs has one address for each sample. */
	if (chain.left == 0 && !sample->in_kernel)
		chain = cursor_over(&sample->ip, sizeof(sample->ip));
	if (chain.left == 0) {
		walk->stack->is_truncated = sample->kernel_chain.left + sample->kernel_names.left == 0;
		return;
	}
	first = chain;
	if (user_side_has_gone(walk, cursor_u64(&first), NULL))
		return;
	walk->stack->has_user_frames = true;
	walk->stack->is_truncated = !walk_whole_chain(walk, chain);
}

static void begin_at_leaf(struct walk *walk, struct walk_position *position)
{
	const struct sample *sample = &walk->request->record->sample;
	struct frame_state leaf;

	add_kernel_frames(walk);
	if (sample->kernel_chain_cut) {
		walk->stack->is_truncated = true;
	} else if (!frame_state_from_sample(sample, &leaf)) {
		add_user_chain(walk);
	} else if (!user_side_has_gone(walk, leaf.pc, &leaf)) {
		walk->stack->has_user_frames = true;
		finish_user_frames(walk, &leaf, position, walk_from_leaf(walk, &leaf, position));
	}
}

static void resume_callers(struct walk *walk, struct walk_position *position)
{
	struct frame_state leaf;

	/* It had its registers the first time. */
	(void)frame_state_from_sample(&walk->request->record->sample, &leaf);
	finish_user_frames(walk, &leaf, position, walk_resume(walk, position));
}

/* Returns the stage from which the stack, as it is now, can go on. That is STAGE_LEAF if there is none. */
static enum stage run_stages(struct walk *walk, enum stage stage, struct walk_position *position)
{
	if (stage == STAGE_LEAF)
		begin_at_leaf(walk, position);
	else if (stage == STAGE_CALLERS)
		resume_callers(walk, position);
	if (walk->must_wait)
		return position->is_resumable ? STAGE_CALLERS : STAGE_LEAF;

	if (stage <= STAGE_SKID && walk->request->record->sample.precise_ip != 0)
		walk_undo_skid(walk);
	if (walk->must_wait)
		return STAGE_SKID;

	if (walk->runtimes != 0 || walk->request->record->sample.copy.left > 0)
		walk_splice_runtime_frames(walk);
	return walk->must_wait ? STAGE_RUNTIMES : STAGE_DONE;
}

/* Without a new checkpoint, the one before still holds. */
static void note_progress(struct unwind_progress *progress, const struct walk *walk, enum stage stage,
			  const struct walk_position *position)
{
	struct unwind_checkpoint *checkpoint;

	if (walk->awaited)
		mapping_ref(walk->awaited);
	mapping_unref(progress->awaited);
	progress->awaited = walk->awaited;

	if (stage == STAGE_LEAF)
		return;
	checkpoint = checkpoint_new(walk, stage, position);
	if (!checkpoint)
		return;
	checkpoint_free(progress->checkpoint);
	progress->checkpoint = checkpoint;
}

bool unwind(const struct unwind_request *request, struct unwind_progress *progress, struct stack *stack)
{
	const struct unwind_checkpoint *checkpoint = progress->checkpoint;
	enum stage stage = STAGE_LEAF;
	struct walk_position position;
	struct walk walk;

	if (request->process && request->process->interpreter)
		process_follow_user(request->process);
	walk_init(&walk, request, stack);
	walk.code_walks = progress->code_walks;
	position.is_resumable = false;
	if (checkpoint) {
		checkpoint_restore(checkpoint, &walk);
		stage = checkpoint->stage;
		position = checkpoint->position;
	}
	stage = run_stages(&walk, stage, &position);
	progress->code_walks = walk.code_walks;
	progress->n_stack_bytes = walk.n_stack_bytes;
	if (stage == STAGE_DONE && walk.code_walks)
		walk_note_root(&walk);
	if (stage == STAGE_DONE)
		return true;
	assert(request->can_wait);
	note_progress(progress, &walk, stage, &position);
	return false;
}
