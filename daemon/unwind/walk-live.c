/* A thread in a steady loop keeps its outer frames, so they can be read after the sample. That is only likely, and only
 * if the thread's memory still agrees with the outer end of the copy. */

#include "daemon/unwind/walk.h"

/* A read stops by itself at the top of an ordinary stack, but not of one that lies in the heap. */
#define FIRST_READ_SIZE (256 * KIB)
#define READ_SIZE_MAX (8 * MIB)
#define READ_GROWTH 4

/* Where a leaf's own frame outgrows the copy, there is no return address to compare. */
#define JOINT_BYTES_MIN 64
#define JOINT_BYTES_MAX 256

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

static enum walk_end walk_reading(struct walk *walk, const struct frame_state *last, const struct cfi_rule *rule,
				  size_t depth, const struct memory_reading *reading)
{
	struct frame_state state = *last;
	struct walk attempt = *walk;
	enum walk_end end;

	state.stack_start = reading->start;
	state.stack = cursor_over(reading->bytes.items, reading->bytes.n);
	if (!agrees(walk, last, &state, rule))
		return END_LOST;
	attempt.n_settled = TAKE(walk->stack->depth, depth);
	end = walk_callers(&attempt, &state, rule);
	if (end != END_ROOT || walk->stack->depth < attempt.n_settled)
		walk->stack->depth = attempt.n_settled;
	walk->must_wait |= attempt.must_wait;
	walk->awaited = walk->awaited ?: attempt.awaited;
	return end;
}

bool walk_live_stack(struct walk *walk, const struct frame_state *last, const struct cfi_rule *rule, size_t depth)
{
	const struct unwind_request *request = walk->request;
	const struct record *record = request->record;
	struct memory_request wanted = { record->pid, record->tid, 0, last->stack_start, FIRST_READ_SIZE };
	const struct memory_view *view = live_memory_find(request->memory, &wanted);
	const struct memory_reading *reading = memory_view_after(view, record->time_ns);
	uint64_t joint = walk->n_return_slots > 0 ? slot_from_outside(walk, count_compared(walk)) : last->stack_start;
	bool is_worth_reading = true;

	if (view)
		wanted.size = view->request.size;
	/* A thread can have several stacks, and the reading may be of another. */
	if (reading && joint - reading->start < reading->size_asked) {
		enum walk_end end = walk_reading(walk, last, rule, depth, reading);

		if (end == END_ROOT || walk->must_wait)
			return end == END_ROOT;
		is_worth_reading = end == END_OF_BYTES && reading->bytes.n == reading->size_asked &&
				   reading->size_asked < READ_SIZE_MAX;
		wanted.size = MIN(reading->size_asked * READ_GROWTH, READ_SIZE_MAX);
	}
	if (is_worth_reading && walk_ask_for_memory(walk, &wanted))
		return false;

	/* The thread has moved on or ended, so what it did just before is the better guide. */
	reading = memory_view_before(live_memory_find(request->memory, &wanted), record->time_ns);
	return reading && walk_reading(walk, last, rule, depth, reading) == END_ROOT;
}
