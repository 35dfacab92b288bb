#include "daemon/unwind/unwind.h"

#include <linux/perf_event.h>

#include "daemon/unwind/step.h"

#define RED_ZONE_SEARCH_SIZE 4096

struct walk {
	const struct unwind_request *request;
	struct stack *stack;
	struct mapping *awaited;

	/* Callers are mostly in the same map as their callees. */
	const struct map *last_map;
	struct image *last_image;

	struct cfi_rule plt_rule;
};

static bool push(struct stack *stack, struct frame frame)
{
	if (stack->depth == STACK_DEPTH_MAX)
		return false;
	stack->frames[stack->depth++] = frame;
	return true;
}

static const struct map *map_at(const struct unwind_request *request, uint64_t address)
{
	return request->process ? maps_find(request->process->maps, address, request->record->time_ns) : NULL;
}

/* The frame has no image if the address is not in code, or if the walk must wait. */
static struct frame locate(struct walk *walk, uint64_t address)
{
	const struct map *map = walk->last_map;
	struct frame frame = {};
	uint64_t own_address;

	if (!map || address < map->start || address >= map->end) {
		map = map_at(walk->request, address);
		if (!map)
			return frame;
		process_open_mapping(walk->request->process, map->mapping);
		walk->last_map = map;
		walk->last_image = mapping_image(map->mapping);
		if (!walk->last_image && walk->request->can_wait)
			walk->awaited = map->mapping;
		else if (!walk->last_image)
			walk->last_image = mapping_unread_image(map->mapping);
	}
	if (walk->last_image && walk->last_image->kind == IMAGE_JIT)
		return image_frame(walk->last_image, map->start);
	if (walk->last_image &&
	    image_address_of(walk->last_image, address - map->start + map->file_offset, &own_address))
		return image_frame(walk->last_image, own_address);
	return frame;
}

static const struct cfi_rule *rule_for(struct walk *walk, const struct arch *arch, struct frame frame)
{
	const struct cfi_rule *rule = frame_rule(frame);
	uint64_t address = frame_site(frame)->address;

	if (rule)
		return rule;
	ARRAY_FOREACH(plt, frame.image->layout.plts)
		if (range_has(plt->range, address)) {
			arch->plt_rule(arch, (enum plt_kind)plt->kind, address - plt->range.start, &walk->plt_rule);
			return &walk->plt_rule;
		}
	return NULL;
}

static bool is_root(struct frame frame, const struct cfi_rule *rule)
{
	return (rule && rule->is_root) || range_has(frame.image->layout.entry, frame_site(frame)->address);
}

/* The C library's CFI stops short of its clone system calls, since no rule is true of both threads after them. For the
 * caller, the rule from just before still holds. The new thread, whose result is 0, is at its root. */
static const struct cfi_rule *rule_in_clone(struct walk *walk, const struct frame_state *state)
{
	static const struct cfi_rule new_thread = { .is_root = true };
	const struct arch *arch = state->arch;
	const struct cfi_rule *rule;
	struct frame before;

	if (!arch->is_in_system_call(state))
		return NULL;
	before = locate(walk, state->pc - arch->system_call_size - 1);
	rule = before.image ? frame_rule(before) : NULL;
	return rule && state->registers[arch->system_call_result] == 0 ? &new_thread : rule;
}

static bool walk_stack_copy(struct walk *walk, struct frame_state *state, bool is_leaf);

/* OpenSSL's SHA-2 code keeps its caller's stack pointer just below its own, where the kernel does not copy. It saves
 * the same value in its frame, though, so the first word there from which the stack unwinds to a root is very likely
 * it. */
static bool walk_past_red_zone(struct walk *walk, const struct frame_state *leaf, const struct cfi_rule *rule)
{
	size_t depth = walk->stack->depth;
	struct cfi_rule guess;
	int64_t addend;
	uint64_t word;

	if (!cfa_is_in_red_zone(leaf->arch, rule, &addend))
		return false;
	memcpy(&guess, rule, cfi_rule_size(rule));
	for (uint64_t offset = 0; offset < RED_ZONE_SEARCH_SIZE && !walk->awaited; offset += sizeof(word)) {
		struct frame_state state;

		if (!frame_memory(leaf, leaf->stack_start + offset, sizeof(word), &word) ||
		    word <= leaf->stack_start + offset || word - leaf->stack_start > RED_ZONE_SEARCH_SIZE)
			continue;
		state = *leaf;
		guess.cfa = (struct cfi_value){ .place = CFI_IS_REGISTER_PLUS,
						.source = (uint16_t)leaf->arch->sp,
						.offset = (int64_t)(word - leaf->stack_start) + addend };
		walk->stack->is_inferred = frame_state_step(&state, &guess) && walk_stack_copy(walk, &state, false);
		if (walk->stack->is_inferred)
			return true;
		walk->stack->depth = depth;
	}
	return false;
}

/* True if it reaches a root. */
static bool walk_stack_copy(struct walk *walk, struct frame_state *state, bool is_leaf)
{
	for (bool was_interrupted = is_leaf;; is_leaf = false) {
		/* A return address may be past the end of a function that never returns. */
		struct frame frame = locate(walk, state->pc - !was_interrupted);
		const struct cfi_rule *rule;

		if (!frame.image) {
			if (is_leaf)
				push(walk->stack, frame);
			return false;
		}
		rule = rule_for(walk, state->arch, frame) ?: is_leaf ? rule_in_clone(walk, state) : NULL;
		/* A signal handler "returns" to the first instruction of its trampoline. */
		if (!push(walk->stack,
			  rule && rule->is_signal_frame && !was_interrupted ? locate(walk, state->pc) : frame))
			return false;
		if (is_root(frame, rule))
			return true;
		if (!rule)
			return false;
		if (is_leaf && walk_past_red_zone(walk, state, rule))
			return true;
		if (!frame_state_step(state, rule))
			return false;
		was_interrupted = rule->is_signal_frame;
	}
}

static bool has_frame_pointer(const struct arch *arch, const struct cfi_rule *rule)
{
	return rule->cfa.place == CFI_IS_REGISTER_PLUS && rule->cfa.source == arch->fp &&
	       rule->cfa.offset == 2 * (int64_t)arch->word_size;
}

/* JIT code, or a program without any unwind tables, as Go makes them. */
static bool lives_by_frame_pointers(const struct image *image)
{
	return image->kind == IMAGE_JIT || (image->kind == IMAGE_ELF && !image->cfi);
}

static bool saves_register(const struct cfi_rule *rule, unsigned number)
{
	for (uint32_t i = 0; i < rule->n_saved; i++)
		if (rule->saved[i].target == number)
			return true;
	return false;
}

/* The kernel follows frame pointers whether or not the code keeps them. The CFI tells which of its steps are true. */
static bool walk_kernel_made_chain(struct walk *walk, struct cursor chain)
{
	const struct arch *arch = arch_for_abi(PERF_SAMPLE_REGS_ABI_64);
	bool skipped_callers = false;

	for (bool is_leaf = true; chain.left > 0; is_leaf = false) {
		struct frame frame = locate(walk, cursor_u64(&chain) - !is_leaf);
		const struct cfi_rule *rule;

		if (!frame.image) {
			if (is_leaf)
				push(walk->stack, frame);
			return false;
		}
		rule = rule_for(walk, arch, frame);
		if (skipped_callers &&
		    (!rule || !has_frame_pointer(arch, rule) || !push(walk->stack, (struct frame){})))
			return false;
		if (!push(walk->stack, frame))
			return false;
		if (is_root(frame, rule))
			return true;

		/* A leaf that leaves the frame pointer alone hides its caller, but not the ones above. */
		skipped_callers = rule ? !has_frame_pointer(arch, rule) : !lives_by_frame_pointers(frame.image);
		if (skipped_callers && (!is_leaf || (rule && saves_register(rule, arch->fp))))
			return false;
	}
	return false;
}

/* In an exec or an exit, the kernel still reports the user registers of a program whose memory has gone. */
static bool user_side_has_gone(const struct unwind_request *request, uint64_t pc, const struct frame_state *state)
{
	const struct record *record = request->record;
	const struct process *process = request->process;

	if (!record->sample.in_kernel)
		return false;
	if (process && record->time_ns <= process->loaded_ns)
		return true;
	if (record->sample.stack.left > 0)
		return false;
	/* A system call is made with a return address on the stack, so its copy cannot be empty. */
	if (state && state->arch->is_in_system_call(state))
		return true;
	return process && (threads_has_exited(&process->threads, record->tid, record->time_ns) ||
			   (process->began_with_exec && !map_at(request, pc)));
}

static void add_kernel_frames(const struct unwind_request *request, struct stack *stack)
{
	const struct sample *sample = &request->record->sample;

	for (struct cursor chain = sample->kernel_chain; chain.left > 0;)
		push(stack, image_frame(request->kernel, cursor_u64(&chain) - (stack->depth > 0)));
	if (stack->depth == 0 && sample->in_kernel)
		push(stack, sample->in_guest ? (struct frame){} : image_frame(request->kernel, sample->ip));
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
		stack->has_user_frames = !user_side_has_gone(walk->request, state.pc, &state);
		stack->is_truncated = stack->has_user_frames && !walk_stack_copy(walk, &state, true);
	} else if (chain.left > 0) {
		struct cursor first = chain;

		stack->has_user_frames = !user_side_has_gone(walk->request, cursor_u64(&first), NULL);
		stack->is_truncated = stack->has_user_frames && !walk_kernel_made_chain(walk, chain);
	} else {
		/* A recording without call graphs has one address for each sample. */
		stack->is_truncated = sample->kernel_chain.left == 0;
	}
}

struct mapping *unwind(const struct unwind_request *request, struct stack *stack)
{
	struct walk walk = { .request = request, .stack = stack };

	stack->depth = 0;
	stack->has_user_frames = stack->is_inferred = false;
	stack->is_truncated = request->record->sample.kernel_chain_cut;
	add_kernel_frames(request, stack);
	if (!stack->is_truncated)
		add_user_frames(&walk);
	return walk.awaited;
}
