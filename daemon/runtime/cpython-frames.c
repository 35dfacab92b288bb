/* Turns a copy of CPython's frames into a list, and finds the native frame that runs each. This runs in the loop. */

#include "daemon/runtime/cpython.h"
#include "daemon/runtime/evaluator-calls.h"
#include "daemon/runtime/recipe-builder.h"

/* One of the copy's frames. */
struct copied_frame {
	uint64_t kept[CPYTHON_N_KEPT];
};

struct lister {
	const struct frame_evidence *evidence;
	struct cpython_layout layout;
	struct copy_header header;
	struct cursor copied;
	struct runtime_frames *frames;
	size_t n_placed; /* the frames after these have no native frame yet */
};

static bool next_frame(struct lister *lister, struct copied_frame *ret)
{
	cursor_copy(&lister->copied, ret, sizeof(*ret));
	return !lister->copied.failed;
}

static bool is_entry(const struct cpython_layout *layout, const struct copied_frame *copied)
{
	return (uint8_t)(copied->kept[CPYTHON_KEPT_ENTRY] >> field_shift(layout->offsets.frame_entry)) ==
	       layout->entry_value;
}

/* In bytes. A frame that has not begun is before its first instruction. */
static uint32_t instruction_of(const struct cpython_layout *layout, const struct copied_frame *copied)
{
	const struct cpython_offsets *at = &layout->offsets;
	uint64_t instruction = copied->kept[CPYTHON_KEPT_INSTRUCTION];
	uint64_t bytecode = copied->kept[CPYTHON_KEPT_BYTECODE] & ~(uint64_t)CPYTHON_TAG_MASK;
	int64_t offset;

	if (layout->minor <= 10) {
		offset = (int32_t)(instruction >> field_shift(at->frame_instruction));
		offset *= layout->minor == 10 ? 2 : 1;
	} else {
		offset = (int64_t)(instruction - bytecode - (at->code_copies != 0 ? 0 : at->code_bytecode));
	}
	if (offset >= -2 && offset < 0)
		return 0;
	return offset >= 0 && offset < INT32_MAX ? (uint32_t)offset : INT32_MAX;
}

static void add_frame(struct lister *lister, const struct copied_frame *copied)
{
	const struct cpython_layout *layout = &lister->layout;
	uint32_t first_line =
		(uint32_t)(copied->kept[CPYTHON_KEPT_FIRST_LINE] >> field_shift(layout->offsets.code_first_line));
	struct runtime_frame frame = { .instruction = instruction_of(layout, copied) };

	/* From 3.13, a frame of no source checks what __init__() has returned. Tracebacks leave it out too. */
	if (layout->minor >= 13 && first_line == 0 &&
	    copied->kept[CPYTHON_KEPT_NAME] == copied->kept[CPYTHON_KEPT_FILE] && copied->kept[CPYTHON_KEPT_NAME] != 0)
		return;
	memcpy(frame.function.words, copied->kept, sizeof(frame.function.words));
	frame.function.words[CPYTHON_KEPT_FIRST_LINE] = first_line;
	lister->frames->items[lister->frames->n++] = frame;
}

static void place_series(struct lister *lister, uint64_t stack_address)
{
	for (; lister->n_placed < lister->frames->n; lister->n_placed++)
		lister->frames->items[lister->n_placed].stack_address = stack_address;
}

static struct evaluator evaluator_of(const struct frame_evidence *evidence)
{
	return (struct evaluator){ .runtime = CPYTHON_BIT, .symbol = evidence->symbols[CPYTHON_EVALUATOR] };
}

/* Up to 3.10, the calls of the evaluator and the frames are paired in order. */
static void list_by_counting(struct lister *lister)
{
	const struct frame_evidence *evidence = lister->evidence;
	struct runtime_frames *frames = lister->frames;
	struct evaluator_calls calls;
	struct copied_frame copied;
	size_t n_skipped;

	while (next_frame(lister, &copied))
		add_frame(lister, &copied);
	evaluator_calls_find(evidence, evaluator_of(evidence), frames->n, &calls);
	if (calls.n < frames->n && !evidence->is_truncated) {
		frames->n = 0;
		return;
	}
	/* The innermost call may be about to push its frame, or have popped it. Any others that are left over are
	 * outermost: they were under way when a greenlet began. */
	n_skipped = calls.n == frames->n + 1 && calls.has_leaf;
	for (size_t i = 0; i < frames->n && i + n_skipped < calls.n; i++)
		frames->items[i].stack_address = calls.stack_pointers[i + n_skipped];
}

/* The first frame of the series that is outside that of this _PyCFrame. False if the stack's copy lacks it. */
static bool read_outer_frame(const struct lister *lister, uint64_t cframe, uint64_t *ret_cframe, uint64_t *ret_frame)
{
	const struct stack_copy *stack = &lister->evidence->stack;

	*ret_frame = 0;
	return stack_copy_read(stack, cframe + lister->layout.cframe_previous, ret_cframe) &&
	       stack_copy_read(stack, *ret_cframe + lister->layout.cframe_frame, ret_frame);
}

/* In 3.11 and 3.12, each call of the evaluator has a _PyCFrame among its variables, which points to the innermost frame
 * of its series. The call publishes that before it fills it in, so each series is checked against the next _PyCFrame.
 */
static void list_by_cframes(struct lister *lister)
{
	uint64_t cframe = lister->header.words[CPYTHON_WORD_CFRAME], expected = 0;
	struct copied_frame copied;

	while (next_frame(lister, &copied)) {
		if (expected != 0 && copied.kept[CPYTHON_KEPT_FRAME] != expected) {
			lister->frames->n = 0;
			return;
		}
		expected = 0;
		if (lister->layout.minor == 11 || !is_entry(&lister->layout, &copied))
			add_frame(lister, &copied);
		if (!is_entry(&lister->layout, &copied))
			continue;
		place_series(lister, cframe);
		if (!read_outer_frame(lister, cframe, &cframe, &expected))
			cframe = 0;
	}
	if (lister->header.is_cut)
		place_series(lister, cframe);
	else if (expected != 0 || lister->n_placed < lister->frames->n)
		lister->frames->n = 0;
}

/* A series that is cut lacks its entry frame, and belongs to the next call of the evaluator. */
static void place_cut_series(struct lister *lister, uint64_t last_entry)
{
	struct evaluator_calls calls;

	evaluator_calls_find(lister->evidence, evaluator_of(lister->evidence), SIZE_MAX, &calls);
	for (size_t i = 0; i < calls.n && lister->n_placed < lister->frames->n; i++)
		if (calls.stack_pointers[i] > last_entry)
			place_series(lister, calls.stack_pointers[i]);
}

/* From 3.13, an entry frame's own address tells its native frame. */
static void list_by_entry_frames(struct lister *lister)
{
	struct copied_frame copied;
	uint64_t last_entry = 0;

	while (next_frame(lister, &copied)) {
		if (is_entry(&lister->layout, &copied)) {
			last_entry = copied.kept[CPYTHON_KEPT_FRAME];
			place_series(lister, last_entry);
		} else {
			add_frame(lister, &copied);
		}
	}
	if (lister->header.is_cut)
		place_cut_series(lister, last_entry);
	/* A whole list ends with an entry frame, so this one was being changed. */
	else if (lister->n_placed < lister->frames->n)
		lister->frames->n = 0;
}

/* For some instructions after an evaluator begins, its innermost frame is whatever was in that variable before. That
 * leads into a circle or to nothing, and so a list that does not end counts only if it is really that long. */
static bool is_truly_long(struct cursor copied, size_t n_frames)
{
	struct cursor rest =
		cursor_slice(copied, copied.left - sizeof(struct copied_frame), sizeof(struct copied_frame));
	struct copied_frame last, earlier;

	if (n_frames < RECIPE_FRAMES_MAX)
		return false;
	cursor_copy(&rest, &last, sizeof(last));
	while (copied.left > sizeof(last)) {
		cursor_copy(&copied, &earlier, sizeof(earlier));
		if (earlier.kept[CPYTHON_KEPT_FRAME] == last.kept[CPYTHON_KEPT_FRAME])
			return false;
	}
	return true;
}

void cpython_list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames)
{
	struct lister lister = { .evidence = evidence, .frames = frames };
	const struct copy_header *header = &lister.header;
	struct cursor copy = evidence->copy;

	cursor_copy(&copy, &lister.header, sizeof(lister.header));
	lister.copied = cursor_take_array(&copy, header->n_frames, sizeof(struct copied_frame));
	if (copy.failed || header->n_frames > ARRAY_SIZE(frames->items))
		return;
	lister.layout = cpython_layout_of(evidence->facts);
	/* This proves that the state is the sampled thread's own. */
	if (header->words[CPYTHON_WORD_THREAD_ID] + lister.layout.thread_pointer_distance !=
	    header->words[WORD_THREAD_POINTER])
		return;

	if (header->is_cut && !is_truly_long(lister.copied, header->n_frames))
		return;

	frames->is_cut = header->is_cut;
	if (lister.layout.minor <= 10)
		list_by_counting(&lister);
	else if (lister.layout.minor <= 12)
		list_by_cframes(&lister);
	else
		list_by_entry_frames(&lister);
}
