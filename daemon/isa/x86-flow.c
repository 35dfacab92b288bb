#include "daemon/isa/x86-flow.h"

#include "daemon/isa/x86-decode.h"

/* A trace that fails is undone, so damaged code could be walked again and again. */
#define STEPS_PER_BYTE_MAX 6

#define FUNCTION_ALIGNMENT 16
#define PADDING_MAX 64
#define LOOK_AHEAD_STEPS_MAX 32

static const struct derived_rule at_entry = { .kind = DERIVED_BY_SP, .cfa_words = 1 };
static const struct derived_rule after_pushing_fp = { .kind = DERIVED_BY_SP, .cfa_words = 2, .fp_words = 2 };
static const struct derived_rule in_frame = { .kind = DERIVED_BY_FP };

struct path {
	size_t offset;
	struct derived_rule state;
};

DEFINE_VEC(path_vec, struct path);

struct flow {
	struct code_piece piece;
	unsigned word_size;
	const struct function_starts *starts;
	struct derived_rule *states; /* for each byte */
	size_t steps_left;
	struct range_vec *functions;

	/* Of the trace under way. */
	struct path_vec paths;
	struct u32_vec visited;
	bool stops_at_aligned_code; /* after a call, since functions are aligned and that one may not return */
	bool is_refuted, has_returned, has_joined, has_called, is_doubtful;
};

static void flow_done(struct flow *flow)
{
	free(flow->states);
	path_vec_done(&flow->paths);
	u32_vec_done(&flow->visited);
}

static struct cursor bytes_from(struct cursor bytes, size_t offset)
{
	cursor_take(&bytes, offset);
	return bytes;
}

static struct x86_instruction instruction_at(const struct flow *flow, size_t offset)
{
	return x86_decode(bytes_from(flow->piece.bytes, offset), flow->word_size);
}

int x86_flow_find_starts(struct code_piece piece, unsigned word_size, struct function_starts *starts)
{
	for (enum x86_effect last = X86_OTHER; piece.bytes.left > 0;) {
		struct x86_instruction instruction = x86_decode(piece.bytes, word_size);

		/* However the stack was rearranged before, a frame begins below a return address. A 32-bit main() has
		 * only a copy of that there. */
		if (last == X86_PUSH_FP && instruction.effect == X86_SET_FRAME && word_size == 8 &&
		    function_starts_add(starts, piece.address - 1) < 0)
			return -ENOMEM;
		last = instruction.effect;
		cursor_take(&piece.bytes, instruction.length);
		piece.address += instruction.length;
		if ((instruction.effect == X86_CALL || instruction.effect == X86_TAKE_ADDRESS) &&
		    function_starts_add(starts, piece.address + (uint64_t)instruction.operand) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool is_known_start(const struct flow *flow, size_t offset)
{
	return index_hash_get(&flow->starts->addresses, flow->piece.address + offset);
}

/* A call that is followed by another function does not return. */
static bool function_follows(const struct flow *flow, size_t offset)
{
	struct x86_instruction instruction;

	for (size_t end = offset + PADDING_MAX; (instruction = instruction_at(flow, offset)).effect == X86_PADDING &&
						offset < end && !is_known_start(flow, offset);)
		offset += instruction.length;
	return is_known_start(flow, offset) ||
	       (flow->stops_at_aligned_code && (flow->piece.address + offset) % FUNCTION_ALIGNMENT == 0) ||
	       (instruction.effect == X86_PUSH_FP &&
		instruction_at(flow, offset + instruction.length).effect == X86_SET_FRAME);
}

/* These return the state after an instruction, which is DERIVED_NONE where it cannot be followed. */

static struct derived_rule grow(struct derived_rule state, int64_t bytes, unsigned word_size)
{
	int64_t words = state.cfa_words + bytes / word_size;

	if (bytes % word_size != 0 || words < 1 || words > DERIVED_CFA_WORDS_MAX)
		return (struct derived_rule){};
	state.cfa_words = (uint32_t)words;
	if (state.fp_words > words)
		state.fp_words = 0;
	return state;
}

static struct derived_rule save_fp(struct derived_rule state, int64_t words)
{
	if (state.fp_words == 0 && words > 1 && words <= DERIVED_FP_WORDS_MAX)
		state.fp_words = (uint32_t)words;
	return state;
}

static struct derived_rule apply(struct derived_rule state, struct x86_instruction instruction, unsigned word_size)
{
	if (state.kind == DERIVED_ROOT)
		return state;
	if (state.kind == DERIVED_BY_FP && (instruction.effect == X86_LEAVE || instruction.effect == X86_POP_FP))
		return at_entry;
	if (state.kind == DERIVED_BY_FP && (instruction.effect == X86_SET_FRAME || instruction.effect == X86_LOAD_FP))
		return (struct derived_rule){};
	if (state.kind == DERIVED_BY_FP)
		return state;

	switch (instruction.effect) {
	case X86_GROW:
	case X86_POP_FP:
		return grow(state, instruction.operand, word_size);
	case X86_PUSH_FP:
		return grow(save_fp(state, state.cfa_words + 1), instruction.operand, word_size);
	case X86_STORE_FP:
		return save_fp(state, state.cfa_words - instruction.operand / word_size);
	case X86_SET_FRAME:
		return derived_rules_equal(state, after_pushing_fp) ? in_frame : state;
	case X86_LEAVE:
	case X86_SET_SP:
		return (struct derived_rule){};
	default:
		return state;
	}
}

static bool same_depth(struct derived_rule a, struct derived_rule b)
{
	return a.kind == b.kind && a.cfa_words == b.cfa_words;
}

static void visit(struct flow *flow, struct path path, unsigned length)
{
	flow->is_refuted |= flow->steps_left == 0 || u32_vec_reserve(&flow->visited, length) < 0;
	flow->steps_left -= !flow->is_refuted;
	for (size_t offset = path.offset; offset < path.offset + length && !flow->is_refuted; offset++)
		if (flow->states[offset].kind == DERIVED_NONE) {
			flow->states[offset] = path.state;
			u32_vec_push(&flow->visited, (uint32_t)offset);
		}
}

static void follow(struct flow *flow, struct path path)
{
	bool after_call = false, after_system_call = false;

	while (path.offset < flow->piece.bytes.left && !flow->is_refuted) {
		struct derived_rule known = flow->states[path.offset];
		struct x86_instruction instruction;

		if (known.kind != DERIVED_NONE) {
			flow->is_refuted |=
				!same_depth(known, path.state) && !after_call && path.state.kind != DERIVED_ROOT;
			flow->has_joined |= !after_call && flow->visited.n > 0 && path.offset < flow->visited.items[0];
			return;
		}
		instruction = instruction_at(flow, path.offset);
		/* The new thread of a clone marks itself as the outermost frame. */
		if (instruction.effect == X86_CLEAR_FP && after_system_call &&
		    derived_rules_equal(path.state, at_entry))
			path.state = (struct derived_rule){ .kind = DERIVED_ROOT };
		visit(flow, path, instruction.length);
		path.offset += instruction.length;
		path.state = apply(path.state, instruction, flow->word_size);
		/* The path may have begun at a label within a function. exit-rule.h copes with both cases. After a
		 * call, it may only have gone on where that never returns. */
		if (path.state.kind == DERIVED_NONE) {
			flow->is_doubtful = true;
			flow->is_refuted |= flow->word_size == 8 && !flow->has_called;
			return;
		}

		if (instruction.effect == X86_BRANCH || instruction.effect == X86_JUMP) {
			size_t target = path.offset + (size_t)instruction.operand;

			/* A tail call may pass arguments on the stack. */
			if (!is_known_start(flow, target))
				flow->is_refuted |=
					path_vec_push(&flow->paths, (struct path){ target, path.state }) < 0;
		} else if (instruction.effect == X86_RETURN) {
			*(same_depth(path.state, at_entry) ? &flow->has_returned : &flow->is_refuted) = true;
		}
		after_system_call |= instruction.effect == X86_SYSTEM_CALL;
		after_call = x86_is_call(instruction) || (after_call && instruction.effect == X86_PADDING);
		flow->has_called |= after_call;
		/* Compilers align the stack for a call. */
		flow->is_doubtful |= after_call && same_depth(path.state, at_entry);
		if (x86_ends_flow(instruction))
			return;
		if (after_call && instruction.effect != X86_PADDING &&
		    (function_follows(flow, path.offset) || path.state.kind == DERIVED_ROOT))
			return;
	}
}

enum claim {
	CLAIM_KNOWN, /* a function is known to begin there */
	CLAIM_CASE,  /* it may be the target of an indirect jump */
	CLAIM_GUESS,
};

/* Follows every path from a state. The weaker the claim, the more proof it takes. */
static bool trace_once(struct flow *flow, struct path first, enum claim claim)
{
	flow->visited.n = flow->paths.n = 0;
	flow->is_refuted = flow->has_returned = flow->has_joined = flow->has_called = flow->is_doubtful = false;
	follow(flow, first);
	for (size_t i = 0; i < flow->paths.n && !flow->is_refuted; i++)
		follow(flow, flow->paths.items[i]);
	if (!flow->is_refuted &&
	    (claim == CLAIM_KNOWN ||
	     (!flow->is_doubtful && (flow->has_returned || (claim == CLAIM_CASE && flow->has_joined)))))
		return true;
	VEC_FOREACH(offset, &flow->visited)
		flow->states[*offset] = (struct derived_rule){};
	return false;
}

/* As far as the trace reached without leaping over another function. */
static void note_function(struct flow *flow, size_t start)
{
	size_t end = start, limit = start + 1;

	VEC_FOREACH(offset, &flow->visited)
		end = MAX(end, *offset + (size_t)1);
	for (; limit < end && !is_known_start(flow, limit) && flow->steps_left > 0; limit++)
		flow->steps_left--;
	(void)range_vec_push(flow->functions,
			     (struct address_range){ flow->piece.address + start, flow->piece.address + limit });
}

static bool trace(struct flow *flow, struct path first, enum claim claim)
{
	bool is_traced = false;

	for (int attempt = 0; attempt < 2 && !is_traced; attempt++) {
		flow->stops_at_aligned_code = attempt > 0;
		is_traced = trace_once(flow, first, claim);
	}
	if (is_traced && claim != CLAIM_CASE)
		note_function(flow, first.offset);
	return is_traced;
}

static void trace_known_functions(struct flow *flow)
{
	for (size_t offset = 0; offset < flow->piece.bytes.left; offset++)
		if (flow->states[offset].kind == DERIVED_NONE && is_known_start(flow, offset))
			trace(flow, (struct path){ offset, at_entry }, CLAIM_KNOWN);
}

/* What no branch leads to is a case of the last indirect jump, or a function that is called through a table. */
static void trace_the_rest(struct flow *flow)
{
	struct derived_rule at_jump = {};

	for (size_t offset = 0, length; offset < flow->piece.bytes.left; offset += length) {
		struct x86_instruction instruction = instruction_at(flow, offset);
		bool is_open = flow->states[offset].kind == DERIVED_NONE && instruction.effect != X86_PADDING &&
			       instruction.effect != X86_TRAP;

		length = instruction.length;
		if (is_known_start(flow, offset))
			at_jump = (struct derived_rule){};
		else if (is_open &&
			 !(at_jump.kind != DERIVED_NONE && trace(flow, (struct path){ offset, at_jump }, CLAIM_CASE)))
			trace(flow, (struct path){ offset, at_entry }, CLAIM_GUESS);
		if (is_open && flow->states[offset].kind == DERIVED_NONE)
			length = x86_flow_straight_size(bytes_from(flow->piece.bytes, offset), flow->word_size);
		else if (instruction.effect == X86_JUMP_INDIRECT && !same_depth(flow->states[offset], at_entry))
			at_jump = flow->states[offset];
	}
}

/* A return address is looked up one byte early, so the byte before counts too. */
static void mark_signal_trampoline(struct flow *flow)
{
	static const char trampoline[] = X86_SIGNAL_TRAMPOLINE;
	struct cursor bytes = flow->piece.bytes;
	const uint8_t *found = bytes.left > 0 ? memmem(bytes.at, bytes.left, trampoline, sizeof(trampoline) - 1) : NULL;

	for (size_t i = 0; found && found > bytes.at && flow->word_size == 8 && i < sizeof(trampoline); i++)
		flow->states[(size_t)(found - bytes.at) - 1 + i] = (struct derived_rule){ .kind = DERIVED_SIGNAL };
}

int x86_flow_derive(struct code_piece piece, unsigned word_size, const struct function_starts *starts,
		    struct derived_table *out)
{
	size_t size = piece.bytes.left;
	_cleanup_(flow_done) struct flow flow = {
		.piece = piece,
		.word_size = word_size,
		.starts = starts,
		.functions = &out->functions,
		.states = calloc(size + 1, sizeof(*flow.states)),
		.steps_left = STEPS_PER_BYTE_MAX * size,
	};
	struct derived_rule last = {};

	if (!flow.states)
		return -ENOMEM;
	mark_signal_trampoline(&flow);
	trace_known_functions(&flow);
	trace_the_rest(&flow);
	for (size_t offset = 0; offset <= size; offset++) {
		if (derived_rules_equal(last, flow.states[offset]))
			continue;
		last = flow.states[offset];
		if (derived_table_add(out, piece.address + offset, last) < 0)
			return -ENOMEM;
	}
	return 0;
}

struct derived_rule x86_flow_look_ahead(struct cursor bytes, unsigned word_size)
{
	int64_t popped = 0, fp_popped_at = -1; /* in words */
	size_t offset = 0;

	for (unsigned step = 0; step < LOOK_AHEAD_STEPS_MAX; step++) {
		struct x86_instruction instruction = x86_decode(bytes_from(bytes, offset), word_size);

		offset += instruction.length;
		switch (instruction.effect) {
		case X86_POP_FP:
			fp_popped_at = popped++;
			break;
		case X86_GROW:
			popped -= instruction.operand / word_size;
			break;
		case X86_PUSH_FP:
			return popped == 0 ? at_entry : (struct derived_rule){};
		case X86_SET_FRAME:
			return popped == 0 ? after_pushing_fp : (struct derived_rule){};
		case X86_RETURN:
			return save_fp(grow(at_entry, popped * word_size, word_size),
				       fp_popped_at < 0 ? 0 : popped + 1 - fp_popped_at);
		case X86_LEAVE:
			return fp_popped_at < 0 ? in_frame : (struct derived_rule){};
		case X86_JUMP:
			offset += (size_t)instruction.operand;
			break;
		case X86_OTHER:
		case X86_STORE_FP:
		case X86_PADDING:
		case X86_LANDING:
		case X86_TAKE_ADDRESS:
		case X86_BRANCH:
			break;
		default:
			return (struct derived_rule){};
		}
	}
	return (struct derived_rule){};
}

size_t x86_flow_straight_size(struct cursor bytes, unsigned word_size)
{
	struct x86_instruction instruction = {};
	size_t size = 0;

	for (; size < bytes.left && !x86_ends_flow(instruction); size += instruction.length)
		instruction = x86_decode(bytes_from(bytes, size), word_size);
	return size;
}
