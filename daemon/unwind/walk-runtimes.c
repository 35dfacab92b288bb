#include "daemon/unwind/walk-runtimes.h"

#include "daemon/machine/process-interpreter.h"

struct walk_evidence {
	struct frame_evidence evidence;
	const struct walk *walk;
};

static bool get_native_frame(const struct frame_evidence *evidence, size_t user_level, struct native_frame *ret)
{
	const struct walk *walk = ((const struct walk_evidence *)evidence)->walk;
	const struct stack *stack = walk->stack;
	size_t level = walk->n_kernel_frames + user_level;
	struct frame frame;

	if (level >= stack->depth)
		return false;
	frame = stack->frames[level];
	*ret = (struct native_frame){ .stack_pointer = stack->stack_pointers[level] };
	if (level + 1 < stack->depth && ret->stack_pointer != 0 && stack->stack_pointers[level + 1] != 0)
		ret->size = stack->stack_pointers[level + 1] - ret->stack_pointer;
	if (frame.image && frame.image->kind == IMAGE_ELF) {
		const struct cfi_rule *rule = frame_rule(frame);

		ret->address = frame_site(frame)->address;
		ret->runtimes = frame.image->runtimes;
		ret->has_tables = rule && rule->derived_kind == DERIVED_NONE;
	}
	ret->is_generated = frame.image && frame.image->kind == IMAGE_JIT;
	return true;
}

/* The level of the native frame that has the address, from `first` on; or the stack's depth if none is known to. A
 * frame ends where its caller's begins, so nothing is known to be in the outermost one. */
static size_t find_native_frame(const struct stack *stack, size_t first, uint64_t address)
{
	size_t inner = stack->depth;

	for (size_t level = first; level < stack->depth; level++) {
		uint64_t stack_pointer = stack->stack_pointers[level];

		if (stack_pointer == 0) {
			/* An unknown caller may take any room. */
			if (!stack->frames[level].image)
				inner = stack->depth;
			continue;
		}
		if (inner < stack->depth && address >= stack->stack_pointers[inner] && address < stack_pointer)
			return inner;
		inner = level;
	}
	return stack->depth;
}

/* Returns how many of the frames have found their places, and `ret_level` is that of the caller of the last. */
static size_t splice_in_place(struct stack *stack, const struct runtime_frames *listed, const struct frame *frames,
			      size_t *ret_level)
{
	size_t n_placed = 0, level = 0;

	while (n_placed < listed->n) {
		uint64_t address = listed->items[n_placed].stack_address;
		size_t native = find_native_frame(stack, level, address), n = 1;

		while (n_placed + n < listed->n && listed->items[n_placed + n].stack_address == address)
			n++;
		if (native == stack->depth || native + n > STACK_DEPTH_MAX)
			break;
		stack_splice(stack, native, 0, frames + n_placed, n);
		n_placed += n;
		level = native + n;
	}
	*ret_level = level;
	return n_placed;
}

static void splice(struct stack *stack, const struct runtime_frames *listed, const struct frame *frames)
{
	size_t level, n_placed = splice_in_place(stack, listed, frames, &level);

	if (n_placed == listed->n && listed->is_at_root && !listed->is_cut) {
		stack->is_truncated = false;
	} else if (n_placed < listed->n && stack->is_truncated) {
		/* The rest are callers too, but what lies between them and the native frames is not known. */
		stack_push(stack, (struct frame){ .site = MARK_UNKNOWN }, 0);
		for (size_t i = n_placed; i < listed->n; i++)
			stack_push(stack, frames[i], 0);
	} else if (n_placed > 0 && (n_placed < listed->n || listed->is_cut)) {
		/* The next native frame would pass for the caller of the last that was placed. */
		stack->depth = MIN(stack->depth, level);
		stack->is_truncated = true;
	}
}

/* What the compiler has inlined into the evaluator would pass for the callers of the language's frames. So the
 * evaluator stands at its first instruction, which also makes for fewer distinct stacks. */
static void rewind_evaluators(struct stack *stack, const struct interpreter *interpreter)
{
	uint64_t start = interpreter->symbols[interpreter->runtime->interpreter->evaluator].address;

	for (size_t level = 1; start != 0 && level < stack->depth; level++) {
		struct frame *caller = &stack->frames[level];
		struct dso *dso;

		if (stack->frames[level - 1].image != interpreter->functions.image || !caller->image)
			continue;
		dso = frame_dso(*caller);
		if (dso && (dso->layout.runtimes & interpreter->runtime->bit))
			*caller = dso_frame(dso, start);
	}
}

/* Each function would otherwise be there twice. */
static void drop_frames_from_map(struct stack *stack, const char *const *prefixes)
{
	for (size_t level = stack->depth; level-- > 0;) {
		struct frame frame = stack->frames[level];

		if (frame.image && frame.image->kind == IMAGE_JIT &&
		    starts_with_any(strtab_get(&frame.image->texts, frame_site(frame)->name), prefixes))
			stack_splice(stack, level, 1, &frame, 0);
	}
}

static struct frame frame_for(struct walk *walk, const struct runtime_frame *listed, uint32_t tid)
{
	const struct unwind_request *request = walk->request;

	if (listed->code_address != 0)
		return walk_locate(walk, listed->code_address);
	return interpreter_frame(request->process->interpreter, listed, tid, request->record->time_ns);
}

/* Returns the runtime whose frames the sample may have, or NULL. */
static const struct runtime *gather_evidence(const struct walk *walk, struct frame_evidence *evidence)
{
	const struct unwind_request *request = walk->request;
	const struct interpreter *interpreter = request->process->interpreter;
	const struct sample *sample = &request->record->sample;
	const struct runtime *runtime = runtimes_find_splicer(walk->runtimes);
	struct frame_state leaf;

	if (interpreter && interpreter_has_made(interpreter, sample->copy)) {
		runtime = interpreter->runtime;
		evidence->copy = sample->copy;
		evidence->facts = &interpreter->facts;
		evidence->symbols = interpreter->symbols;
	} else if (!runtime || runtime->interpreter) {
		return NULL;
	}
	if (!walk->stack->has_user_frames || !frame_state_from_sample(sample, &leaf))
		return NULL;
	evidence->stack = (struct stack_copy){ leaf.stack_start, leaf.stack };
	evidence->native_frame = get_native_frame;
	evidence->is_truncated = walk->stack->is_truncated;
	return runtime;
}

void walk_splice_runtime_frames(struct walk *walk)
{
	const struct unwind_request *request = walk->request;
	struct process *process = request->process;
	struct walk_evidence gathered = { .walk = walk };
	struct frame frames[RECIPE_FRAMES_MAX];
	const struct runtime *runtime;
	struct runtime_frames listed;
	uint32_t tid;

	if (!process)
		return;
	process_prepare_interpreter(process, request->catalog, walk->runtimes, request->record);
	runtime = gather_evidence(walk, &gathered.evidence);
	if (!runtime)
		return;
	listed.n = 0;
	listed.is_cut = listed.is_at_root = false;
	runtime->list_frames(&gathered.evidence, &listed);

	tid = threads_pick_running(&process->threads, process->pid);
	for (size_t i = 0; i < listed.n; i++)
		frames[i] = frame_for(walk, &listed.items[i], tid);
	if (walk->must_wait || listed.n == 0)
		return;
	if (runtime->interpreter && runtime->interpreter->has_native_frames) {
		for (size_t i = 0; i < listed.n; i++)
			walk->stack->frames[walk->n_kernel_frames + listed.items[i].level] = frames[i];
		return;
	}
	splice(walk->stack, &listed, frames);
	if (!runtime->interpreter)
		return;
	rewind_evaluators(walk->stack, process->interpreter);
	if (process->jit)
		drop_frames_from_map(walk->stack, runtime->interpreter->map_prefixes);
}
