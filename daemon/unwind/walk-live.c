/* A thread in a steady loop keeps its outer frames, so they can be read after the sample. That is only likely, and only
 * if the thread's memory still agrees with the outer end of the copy. Frames that it has returned from agree too, and
 * so do the same ones under another caller, so the thread must also be seen to stay that deep, and to look the same
 * from one reading to the next. */

#include "daemon/unwind/walk.h"

/* A read stops by itself at the top of an ordinary stack, but not of one that lies in the heap. */
#define FIRST_READ_SIZE (256 * KIB)
#define READ_SIZE_MAX (8 * MIB)
#define READ_GROWTH 4

/* Where a leaf's own frame outgrows the copy, there is no return address to compare. */
#define JOINT_BYTES_MIN 64
#define JOINT_BYTES_MAX 256

/* A function pushes a few words more for some calls than for others. */
#define CEILING_SLACK 128

/* A frame this large is known by its size, among the functions nearby. */
#define TELLTALE_FRAME_SIZE 4096
#define NEARBY_BYTES 512

static bool bytes_agree(const struct frame_state *copied, const struct frame_state *live)
{
	size_t size = MIN(copied->stack.left, JOINT_BYTES_MAX), offset = copied->stack.left - size;
	struct cursor theirs = cursor_slice(live->stack, copied->stack_start + offset - live->stack_start, size);

	return size >= JOINT_BYTES_MIN && !theirs.failed && memcmp(theirs.at, copied->stack.at + offset, size) == 0;
}

/* A loop in the function with the large frame may have gone on to its next call. */
static bool is_in_same_large_frame(struct walk *walk, const struct arch *arch, const struct cfi_rule *rule,
				   uint64_t ours, uint64_t theirs)
{
	struct frame frame;

	ours = arch_code_address(arch, ours);
	theirs = arch_code_address(arch, theirs);
	if (rule->cfa.place != CFI_IS_REGISTER_PLUS || rule->cfa.source != arch->sp ||
	    rule->cfa.offset < TELLTALE_FRAME_SIZE || MAX(ours, theirs) - MIN(ours, theirs) > NEARBY_BYTES)
		return false;
	frame = walk_locate(walk, theirs - 1);
	return frame.image && frame_rule(frame) == rule;
}

/* The thread may have left the inner frames, but it must still be in the outer half. */
static size_t count_compared(const struct walk *walk)
{
	return MIN((walk->n_return_slots + 1) / 2, JOINT_SLOTS);
}

static uint64_t slot_from_outside(const struct walk *walk, size_t back)
{
	return walk->return_slots[(walk->n_return_slots - back) % JOINT_SLOTS];
}

static bool agrees(struct walk *walk, const struct frame_state *copied, const struct frame_state *live,
		   const struct cfi_rule *rule)
{
	size_t n_compared = count_compared(walk);
	uint64_t ours, theirs;

	for (size_t back = 1; back <= n_compared; back++) {
		uint64_t slot = slot_from_outside(walk, back);

		if (!frame_memory(copied, slot, copied->arch->word_size, &ours) ||
		    !frame_memory(live, slot, copied->arch->word_size, &theirs))
			return false;
		if (back == 1 && is_in_same_large_frame(walk, copied->arch, rule, ours, theirs))
			return true;
		if (ours != theirs)
			return false;
	}
	return n_compared > 0 || bytes_agree(copied, live);
}

/* Where the copy ended. */
struct joint {
	const struct frame_state *state;
	const struct cfi_rule *rule;
	size_t depth;
	uint64_t lowest_slot, ceiling;
};

static bool covers(const struct memory_reading *reading, const struct joint *joint)
{
	return reading && joint->lowest_slot - reading->start < reading->size_asked;
}

static struct frame_state state_in(const struct memory_reading *reading, const struct joint *joint)
{
	struct frame_state state = *joint->state;

	state.stack_start = reading->start;
	state.stack = cursor_over(reading->bytes.items, reading->bytes.n);
	return state;
}

static bool fits(struct walk *walk, const struct memory_reading *reading, const struct joint *joint)
{
	struct frame_state live;

	if (!covers(reading, joint) || reading->resting_sp - joint->ceiling < READ_SIZE_MAX)
		return false;
	live = state_in(reading, joint);
	return agrees(walk, joint->state, &live, joint->rule);
}

/* It must find again the frames that the stack has beyond the joint, and leaves just those if it reaches no root. */
static enum walk_end walk_reading(struct walk *walk, const struct memory_reading *reading, const struct joint *joint)
{
	struct frame_state state = state_in(reading, joint);
	struct walk attempt = *walk;
	enum walk_end end;

	attempt.n_settled = TAKE(walk->stack->depth, joint->depth);
	end = walk_callers(&attempt, &state, joint->rule);
	if (end == END_ROOT && walk->stack->depth < attempt.n_settled)
		end = END_LOST;
	if (end != END_ROOT)
		walk->stack->depth = attempt.n_settled;
	walk->must_wait |= attempt.must_wait;
	walk->awaited = walk->awaited ?: attempt.awaited;
	return end;
}

/* A few exceptions are a change of phase, or the moment between two turns of the loop. */
static bool is_steady(const struct memory_view *view)
{
	return view->stays_deep.n_against <= view->stays_deep.n_for / 2 + 1 &&
	       view->readings_agree.n_against <= view->readings_agree.n_for / 4 + 1;
}

/* Each reading that fits must lead to the same root. */
static enum walk_end walk_readings(struct walk *walk, struct memory_view *view, const struct joint *joint)
{
	uint64_t time_ns = walk->request->record->time_ns;
	bool latest_fits = memory_reading_is_near(&view->latest, time_ns) && fits(walk, &view->latest, joint);
	bool earlier_fits = memory_reading_is_near(&view->earlier, time_ns) && fits(walk, &view->earlier, joint);
	size_t certain_depth = walk->stack->depth;
	enum walk_end end;

	if (!latest_fits && !earlier_fits)
		return END_LOST;
	end = walk_reading(walk, latest_fits ? &view->latest : &view->earlier, joint);
	if (end == END_ROOT && latest_fits && earlier_fits) {
		enum walk_end other_end = walk_reading(walk, &view->earlier, joint);

		/* An earlier reading may only have been too short. */
		if (other_end == END_LOST && !walk->must_wait)
			end = END_LOST;
		if (other_end != END_OF_BYTES && !walk->must_wait &&
		    TAKE(view->compared_ns, view->latest.read_ns) != view->latest.read_ns)
			odds_note(&view->readings_agree, end == END_ROOT);
	}
	if (end == END_ROOT && is_steady(view))
		return END_ROOT;
	walk->stack->depth = certain_depth;
	return end == END_ROOT ? END_LOST : end;
}

bool walk_live_stack(struct walk *walk, const struct frame_state *last, const struct cfi_rule *rule, size_t depth)
{
	const struct record *record = walk->request->record;
	struct joint joint = {
		.state = last,
		.rule = rule,
		.depth = depth,
		.lowest_slot =
			walk->n_return_slots > 0 ? slot_from_outside(walk, count_compared(walk)) : last->stack_start,
		.ceiling = last->registers[last->arch->sp] + CEILING_SLACK,
	};
	struct memory_request wanted = {
		record->pid, record->tid, 0, last->stack_start, FIRST_READ_SIZE, joint.ceiling
	};
	struct memory_view *view = live_memory_find(walk->request->memory, &wanted);
	const struct memory_reading *latest = memory_view_after(view, record->time_ns);
	enum walk_end end;

	if (view)
		wanted.size = view->request.size;
	/* It takes one reading after the sample, and another beside it. A thread can have several stacks. */
	if ((!view || !covers(latest, &joint) || (latest->bytes.n > 0 && view->earlier.read_ns == 0)) &&
	    walk_ask_for_memory(walk, &wanted))
		return false;
	view = live_memory_find(walk->request->memory, &wanted);
	end = view ? walk_readings(walk, view, &joint) : END_LOST;
	if (end == END_OF_BYTES && view->latest.bytes.n == view->latest.size_asked &&
	    view->latest.size_asked < READ_SIZE_MAX) {
		wanted.size = MIN(view->latest.size_asked * READ_GROWTH, READ_SIZE_MAX);
		walk_ask_for_memory(walk, &wanted);
	}
	return end == END_ROOT;
}

void unwind_note_depth(struct live_memory *memory, const struct record *record)
{
	struct memory_view *view = live_memory_find(memory, &(struct memory_request){ .tid = record->tid });
	struct frame_state state;

	if (view && frame_state_from_sample(&record->sample, &state))
		odds_note(&view->stays_deep, state.stack_start - view->request.ceiling >= READ_SIZE_MAX);
}
