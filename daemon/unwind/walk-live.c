/* A thread in a steady loop keeps its outer frames, so they can be read after the sample. That is only likely, and only
 * if the thread's memory still agrees with the outer end of the copy. */

#include "common/clock.h"
#include "daemon/unwind/walk.h"

/* A read stops by itself at the top of an ordinary stack, but not of one that lies in the heap. */
#define FIRST_READ_SIZE (256 * KIB)
#define READ_SIZE_MAX (8 * MIB)
#define READ_GROWTH 4

#define AGE_MAX_NS NS_PER_S

/* Where a leaf's own frame outgrows the copy, there is no return address to compare. */
#define JOINT_BYTES_MIN 64
#define JOINT_BYTES_MAX 256

/* A frame this large is known by its size. */
#define TELLTALE_FRAME_SIZE 4096

static bool bytes_agree(const struct frame_state *copied, const struct frame_state *live)
{
	size_t size = MIN(copied->stack.left, JOINT_BYTES_MAX), offset = copied->stack.left - size;
	struct cursor theirs = cursor_slice(live->stack, copied->stack_start + offset - live->stack_start, size);

	return size >= JOINT_BYTES_MIN && !theirs.failed && memcmp(theirs.at, copied->stack.at + offset, size) == 0;
}

/* A loop in the function with the large frame may have gone on to its next call. */
static bool is_in_same_large_frame(struct walk *walk, const struct arch *arch, const struct cfi_rule *rule,
				   uint64_t address)
{
	struct frame frame;

	if (rule->cfa.place != CFI_IS_REGISTER_PLUS || rule->cfa.source != arch->sp ||
	    rule->cfa.offset < TELLTALE_FRAME_SIZE)
		return false;
	frame = walk_locate(walk, address - 1);
	return frame.image && frame_rule(frame) == rule;
}

/* The thread may have left the inner frames, but it must still be in the outer half of those compared. */
static bool agrees(struct walk *walk, const struct frame_state *copied, const struct frame_state *live,
		   const struct cfi_rule *rule)
{
	size_t n_compared = MIN((walk->n_return_slots + 1) / 2, JOINT_SLOTS);
	uint64_t ours, theirs;

	for (size_t back = 1; back <= n_compared; back++) {
		uint64_t slot = walk->return_slots[(walk->n_return_slots - back) % JOINT_SLOTS];

		if (!frame_memory(copied, slot, copied->arch->word_size, &ours) ||
		    !frame_memory(live, slot, copied->arch->word_size, &theirs))
			return false;
		if (back == 1 && is_in_same_large_frame(walk, copied->arch, rule, theirs))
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
	bool is_worth_reading = true;

	if (view) {
		const struct memory_reading *latest = &view->latest;
		uint64_t joint = walk->n_return_slots > 0
					 ? walk->return_slots[(walk->n_return_slots -
							       MIN((walk->n_return_slots + 1) / 2, JOINT_SLOTS)) %
							      JOINT_SLOTS]
					 : last->stack_start;
		bool is_of_this_stack = joint - latest->start < latest->size_asked;

		wanted.size = MAX(latest->size_asked, FIRST_READ_SIZE);
		if (is_of_this_stack && latest->read_ns >= record->time_ns) {
			enum walk_end end = walk_reading(walk, last, rule, depth, latest);

			if (end == END_ROOT || walk->must_wait)
				return end == END_ROOT;
			is_worth_reading = end == END_OF_BYTES && latest->bytes.n == latest->size_asked &&
					   latest->size_asked < READ_SIZE_MAX;
			wanted.size = MIN(wanted.size * READ_GROWTH, READ_SIZE_MAX);
		}
	}
	if (is_worth_reading && request->can_wait && live_memory_ask(request->memory, &wanted)) {
		walk->must_wait = true;
		return false;
	}

	/* The thread has moved on or ended, so what it did just before the sample is the better guide. */
	view = live_memory_find(request->memory, &wanted);
	if (!view)
		return false;
	const struct memory_reading *before = view->latest.read_ns < record->time_ns ? &view->latest : &view->earlier;
	return ns_minus(record->time_ns, before->read_ns) < AGE_MAX_NS &&
	       walk_reading(walk, last, rule, depth, before) == END_ROOT;
}
