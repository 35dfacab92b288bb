#include "daemon/isa/arm64-flow.h"

#include "daemon/isa/arm64-decode.h"
#include "daemon/isa/arm64-rule.h"

#define UNIT ARM64_INSTRUCTION_SIZE
#define WORD 8

/* A trace that fails is undone, so damaged code could be walked again and again. */
#define STEPS_PER_INSTRUCTION_MAX 16

/* Room for a landing, and for signing the return address. */
#define BEFORE_PROLOGUE_MAX 2

#define DEPTH_MAX (1 << 24)
#define DEPTH_UNKNOWN (-1)

enum standing {
	UNSEEN,
	FOLLOWED,
	LOST,       /* nothing is known from here on */
	IMPOSSIBLE, /* no function does this, so the path began with a wrong state */
	NEW_THREAD,
	TRAMPOLINE,
};

enum link_content {
	LINK_RETURN_ADDRESS,
	LINK_LEFT_BY_CALL,
	LINK_SCRATCH,
};

/* Before an instruction. Depths are in bytes below the CFA. */
struct state {
	int32_t depth;
	int32_t link_depth; /* where the return address is saved, or 0 */
	uint8_t standing, link_content;
	bool has_record : 1, fp_is_at_record : 1, follows_system_call : 1, follows_indirect_jump : 1;
	bool is_settled : 1; /* the trace that led here is over */
};

static const struct state at_entry = { .standing = FOLLOWED };

struct path {
	size_t index;
	struct state state;
};

DEFINE_VEC(path_vec, struct path);

/* A large frame's size is put in a register first. */
struct constant {
	uint8_t holder;
	int64_t value;
};

struct flow {
	struct code_piece piece;
	const struct function_starts *starts;
	struct state *states; /* for each instruction */
	size_t n_instructions, steps_left;
	struct range_vec *functions;

	/* Of the trace under way. */
	struct path_vec branches, after_calls;
	struct u32_vec visited;
	bool is_refuted, is_confirmed;
};

static void flow_done(struct flow *flow)
{
	free(flow->states);
	path_vec_done(&flow->branches);
	path_vec_done(&flow->after_calls);
	u32_vec_done(&flow->visited);
}

static struct arm64_instruction instruction_at(const struct flow *flow, size_t index)
{
	return arm64_decode(flow->piece.bytes, index * UNIT);
}

static uint64_t address_of(const struct flow *flow, size_t index)
{
	return flow->piece.address + index * UNIT;
}

static bool is_known_start(const struct flow *flow, size_t index)
{
	return index_hash_get(&flow->starts->addresses, address_of(flow, index));
}

int arm64_flow_find_starts(struct code_piece piece, struct function_starts *starts)
{
	for (size_t offset = 0; offset < piece.bytes.left; offset += UNIT) {
		struct arm64_instruction instruction = arm64_decode(piece.bytes, offset);

		if (instruction.effect == ARM64_CALL &&
		    function_starts_add(starts, piece.address + offset + (uint64_t)instruction.operand) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool has_no_frame(struct state state)
{
	return state.standing == FOLLOWED && state.depth == 0 && state.link_content == LINK_RETURN_ADDRESS;
}

static bool states_agree(struct state a, struct state b)
{
	return a.standing == b.standing && a.link_depth == b.link_depth && a.fp_is_at_record == b.fp_is_at_record &&
	       (a.depth == b.depth || a.fp_is_at_record);
}

static void add_to_sp(struct state *state, int64_t bytes)
{
	int64_t depth = state->depth - bytes;

	if (state->depth == DEPTH_UNKNOWN)
		return;
	/* A clone's new thread takes its function off a stack that the caller has prepared. */
	if (depth < 0)
		state->standing = state->follows_system_call && state->depth == 0 ? NEW_THREAD : IMPOSSIBLE;
	state->depth = depth < 0 || depth > DEPTH_MAX ? DEPTH_UNKNOWN : (int32_t)depth;
	/* Assembly that has the return address in its register may drop the saved one unread. */
	if (depth < state->link_depth) {
		state->link_depth = 0;
		state->has_record = state->fp_is_at_record = false;
	}
}

static void apply_store(struct state *state, struct arm64_instruction store)
{
	int32_t offset;

	if (!arm64_transfers(store, ARM64_LINK, &offset) ||
	    (state->link_content == LINK_SCRATCH && !arm64_pushes_record(store)))
		return;
	/* A second prologue is the next function's, and so is one in what was taken for the case of a switch. */
	if (state->link_depth != 0 || state->follows_indirect_jump || state->depth <= offset) {
		state->standing = IMPOSSIBLE;
		return;
	}
	state->link_depth = state->depth - offset;
	state->has_record = arm64_transfers_record(store);
}

static void apply_load(struct state *state, struct arm64_instruction load)
{
	int32_t offset;

	if (arm64_transfers(load, ARM64_LINK, &offset) && state->link_depth != 0 &&
	    state->depth - offset == state->link_depth)
		*state = (struct state){ .standing = FOLLOWED, .depth = state->depth };
}

static void apply(struct state *state, struct arm64_instruction instruction, struct constant *constant)
{
	int32_t record_depth = state->link_depth + WORD;

	if (arm64_writes(instruction, constant->holder))
		constant->holder = ARM64_NO_REGISTER;
	if (arm64_writes(instruction, ARM64_LINK))
		state->link_content = LINK_SCRATCH;
	if (arm64_writes(instruction, ARM64_FP))
		state->fp_is_at_record = false;

	/* V8 leaves a frame so. Its callees pop their own arguments, which has made the depth wrong. */
	if (instruction.effect == ARM64_OTHER && arm64_transfers_record(instruction) &&
	    arm64_writes(instruction, ARM64_FP))
		state->depth = DEPTH_UNKNOWN;

	switch (instruction.effect) {
	case ARM64_CONSTANT:
		*constant = (struct constant){ instruction.first, instruction.operand };
		break;
	case ARM64_STORE:
	case ARM64_LOAD:
		(instruction.effect == ARM64_STORE ? apply_store : apply_load)(state, instruction);
		add_to_sp(state, instruction.operand);
		break;
	case ARM64_ADD_TO_SP:
		add_to_sp(state, instruction.operand);
		break;
	case ARM64_ADD_REGISTER_TO_SP:
		if (instruction.first == constant->holder)
			add_to_sp(state, instruction.operand * constant->value);
		else
			state->depth = DEPTH_UNKNOWN;
		break;
	case ARM64_SET_FP:
		state->fp_is_at_record = state->has_record && state->depth - instruction.operand == record_depth;
		break;
	case ARM64_SP_FROM_FP:
		state->depth = state->fp_is_at_record ? record_depth : DEPTH_UNKNOWN;
		add_to_sp(state, instruction.operand);
		break;
	case ARM64_SET_SP:
		state->depth = DEPTH_UNKNOWN;
		break;
	case ARM64_LINK_FROM_RECORD:
		state->link_content = state->fp_is_at_record ? LINK_RETURN_ADDRESS : LINK_SCRATCH;
		break;
	case ARM64_SYSTEM_CALL:
		state->follows_system_call = true;
		break;
	case ARM64_CALL:
	case ARM64_CALL_INDIRECT:
		state->link_content = LINK_LEFT_BY_CALL;
		break;
	default:
		break;
	}
	if (state->standing == FOLLOWED && ((state->depth == DEPTH_UNKNOWN && !state->fp_is_at_record) ||
					    (state->link_depth == 0 && state->link_content != LINK_RETURN_ADDRESS)))
		state->standing = LOST;
}

/* A function takes its frame down before it returns, or jumps to another. */
static void leave(struct flow *flow, struct state state)
{
	*(has_no_frame(state) ? &flow->is_confirmed : &flow->is_refuted) = true;
}

static void branch(struct flow *flow, struct path target)
{
	if (is_known_start(flow, target.index))
		leave(flow, target.state);
	else if (target.index >= flow->n_instructions)
		flow->is_confirmed |= has_no_frame(target.state);
	else
		flow->is_refuted |= path_vec_push(&flow->branches, target) < 0;
}

/* Linkers and compilers keep these two for a jump to another function. */
static bool is_tail_call(struct arm64_instruction instruction, struct state state)
{
	return instruction.effect == ARM64_JUMP_INDIRECT && (instruction.first == 16 || instruction.first == 17) &&
	       has_no_frame(state);
}

/* Up to the next call. */
static void follow(struct flow *flow, struct path path)
{
	struct constant constant = { .holder = ARM64_NO_REGISTER };

	while (path.index < flow->n_instructions && !flow->is_refuted) {
		struct arm64_instruction instruction = instruction_at(flow, path.index);
		bool is_call = instruction.effect == ARM64_CALL || instruction.effect == ARM64_CALL_INDIRECT;
		struct state *known = &flow->states[path.index];

		if (known->standing != UNSEEN) {
			flow->is_refuted |= !states_agree(*known, path.state);
			flow->is_confirmed |= known->is_settled && has_no_frame(*known) && !flow->is_refuted;
			return;
		}
		if (flow->steps_left == 0 || (!has_no_frame(path.state) && is_known_start(flow, path.index)) ||
		    u32_vec_push(&flow->visited, (uint32_t)path.index) < 0) {
			flow->is_refuted = true;
			return;
		}
		flow->steps_left--;
		*known = path.state;
		if (path.state.standing == FOLLOWED)
			apply(&path.state, instruction, &constant);
		flow->is_refuted |= path.state.standing == IMPOSSIBLE;
		flow->is_confirmed |=
			path.state.link_depth > known->link_depth || is_tail_call(instruction, path.state);
		if (path.state.standing == LOST)
			return;

		if (instruction.effect == ARM64_BRANCH || instruction.effect == ARM64_JUMP)
			branch(flow, (struct path){ path.index + (size_t)(instruction.operand / UNIT), path.state });
		else if (instruction.effect == ARM64_RETURN)
			leave(flow, path.state);
		path.index++;
		if (is_call && path.state.standing == FOLLOWED)
			flow->is_refuted |= path_vec_push(&flow->after_calls, path) < 0;
		if (is_call || arm64_ends_flow(instruction))
			return;
	}
}

static void undo(struct flow *flow, size_t n_kept)
{
	while (flow->visited.n > n_kept)
		flow->states[flow->visited.items[--flow->visited.n]] = (struct state){};
}

/* Follows every branch, up to the calls. If they contradict each other, it leaves no trace. */
static bool explore(struct flow *flow, struct path first)
{
	size_t n_visited = flow->visited.n, n_after_calls = flow->after_calls.n;

	flow->branches.n = 0;
	flow->is_refuted = false;
	follow(flow, first);
	for (size_t i = 0; i < flow->branches.n && !flow->is_refuted; i++)
		follow(flow, flow->branches.items[i]);
	if (flow->is_refuted) {
		undo(flow, n_visited);
		flow->after_calls.n = n_after_calls;
	}
	return !flow->is_refuted;
}

/* A contradiction after a call only shows that the call does not return. */
static bool trace(struct flow *flow, struct path first, bool needs_proof)
{
	flow->visited.n = flow->after_calls.n = 0;
	flow->is_confirmed = !needs_proof;
	if (!explore(flow, first) || !flow->is_confirmed) {
		undo(flow, 0);
		return false;
	}
	for (size_t i = 0; i < flow->after_calls.n; i++)
		explore(flow, flow->after_calls.items[i]);
	VEC_FOREACH(index, &flow->visited)
		flow->states[*index].is_settled = true;
	return true;
}

static void note_function(struct flow *flow, size_t start, size_t end)
{
	(void)range_vec_push(flow->functions, (struct address_range){ address_of(flow, start), address_of(flow, end) });
}

/* The function extends as far as the trace reached without leaping over another. */
static bool trace_function(struct flow *flow, size_t start, bool needs_proof)
{
	size_t end = start, limit = start + 1;

	if (!trace(flow, (struct path){ start, at_entry }, needs_proof))
		return false;
	VEC_FOREACH(index, &flow->visited)
		end = MAX(end, *index + (size_t)1);
	for (; limit < end && !is_known_start(flow, limit) && flow->steps_left > 0; limit++)
		flow->steps_left--;
	note_function(flow, start, limit);
	return true;
}

/* Tables among the code are full of what looks like branches, so these must not be left to trace_the_rest(). */
static void trace_plain_prologues(struct flow *flow)
{
	size_t start = 0;

	for (size_t index = 0; index < flow->n_instructions; index++) {
		struct arm64_instruction instruction = instruction_at(flow, index);

		if (arm64_ends_flow(instruction) || (instruction.effect == ARM64_PADDING && index == start))
			start = index + 1;
		else if (arm64_pushes_record(instruction) && index - start <= BEFORE_PROLOGUE_MAX &&
			 flow->states[start].standing == UNSEEN)
			trace_function(flow, start, true);
	}
}

/* What no branch leads to is a case of the last indirect jump, or a function that is called through a pointer. */
static void trace_the_rest(struct flow *flow)
{
	struct state at_jump = {};
	bool may_begin = true;

	for (size_t index = 0; index < flow->n_instructions; index++) {
		struct arm64_instruction instruction = instruction_at(flow, index);
		const struct state *state = &flow->states[index];

		if (is_known_start(flow, index)) {
			at_jump = (struct state){};
		} else if (instruction.effect == ARM64_PADDING) {
			continue;
		} else if (may_begin && state->standing == UNSEEN && instruction.effect != ARM64_TRAP) {
			bool is_case =
				at_jump.standing != UNSEEN && trace(flow, (struct path){ index, at_jump }, false);

			if (!is_case && trace_function(flow, index, true))
				at_jump = (struct state){};
		}
		if (instruction.effect == ARM64_JUMP_INDIRECT && state->standing == FOLLOWED && !has_no_frame(*state)) {
			at_jump = *state;
			at_jump.follows_indirect_jump = true;
			at_jump.is_settled = false;
		}
		may_begin = arm64_ends_flow(instruction) ||
			    (state->standing != UNSEEN && state->link_depth != 0 &&
			     (instruction.effect == ARM64_CALL || instruction.effect == ARM64_CALL_INDIRECT));
	}
}

static void mark_signal_trampolines(struct flow *flow)
{
	static const uint32_t trampoline[] = { 0xd2801168, 0xd4000001 }; /* mov x8, #rt_sigreturn; svc #0 */

	for (size_t index = 0; index + 1 < flow->n_instructions; index++)
		if (memcmp(flow->piece.bytes.at + index * UNIT, trampoline, sizeof(trampoline)) == 0) {
			flow->states[index].standing = flow->states[index + 1].standing = TRAMPOLINE;
			note_function(flow, index, index + 2);
		}
}

static struct derived_rule rule_of(struct state state)
{
	switch (state.standing) {
	case FOLLOWED:
		if (state.fp_is_at_record)
			return arm64_rule_by_fp(state.link_depth);
		return arm64_rule_by_sp(state.depth, state.link_depth, state.has_record);
	case TRAMPOLINE:
		return (struct derived_rule){ .kind = DERIVED_SIGNAL };
	case NEW_THREAD:
		return (struct derived_rule){ .kind = DERIVED_ROOT };
	default:
		return (struct derived_rule){ .kind = DERIVED_NONE };
	}
}

int arm64_flow_derive(struct code_piece piece, const struct function_starts *starts, struct derived_table *out)
{
	size_t n = piece.bytes.left / UNIT;
	_cleanup_(flow_done) struct flow flow = {
		.piece = piece,
		.starts = starts,
		.functions = &out->functions,
		.states = calloc(n + 1, sizeof(*flow.states)),
		.n_instructions = n,
		.steps_left = STEPS_PER_INSTRUCTION_MAX * n,
	};
	struct derived_rule last = {};

	if (!flow.states)
		return -ENOMEM;
	mark_signal_trampolines(&flow);
	for (size_t index = 0; index < n; index++)
		if (flow.states[index].standing == UNSEEN && is_known_start(&flow, index))
			trace_function(&flow, index, false);
	trace_plain_prologues(&flow);
	trace_the_rest(&flow);
	for (size_t index = 0; index <= n; index++) {
		struct derived_rule rule = rule_of(flow.states[index]);

		if (derived_rules_equal(last, rule))
			continue;
		last = rule;
		/* A return address is looked up one byte early, so the byte before a trampoline counts too. */
		if (derived_table_add(out, address_of(&flow, index) - (rule.kind == DERIVED_SIGNAL), rule) < 0)
			return -ENOMEM;
	}
	return 0;
}

size_t arm64_flow_straight_size(struct cursor bytes)
{
	size_t size = 0;

	while (size < bytes.left && !arm64_ends_flow(arm64_decode(bytes, size)))
		size += UNIT;
	return MIN(size + UNIT, bytes.left);
}
