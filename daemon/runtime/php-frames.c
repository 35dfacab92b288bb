/* Turns a copy of PHP's frames into a list, and finds the native frame that runs each. This runs in the loop. */

#include "daemon/runtime/evaluator-calls.h"
#include "daemon/runtime/php.h"
#include "daemon/runtime/recipe-builder.h"

struct lister {
	const struct frame_evidence *evidence;
	struct php_layout layout;
	struct copy_header header;
	struct runtime_frames *frames;

	/* Innermost first: how many frames are listed when each series ends. */
	uint16_t series_ends[RECIPE_FRAMES_MAX];
	size_t n_series;
	bool first_is_generator, has_loose_code, is_in_fiber;
};

static uint32_t field_of(uint64_t word, uint32_t offset)
{
	return (uint32_t)(word >> field_shift(offset));
}

static bool is_builtin(const struct php_layout *layout, const uint64_t *kept)
{
	return (uint8_t)kept[PHP_KEPT_TYPE] == layout->builtin_type;
}

static bool has_instruction(const struct php_layout *layout, const uint64_t *kept, uint64_t address)
{
	uint64_t offset = address - kept[PHP_KEPT_INSTRUCTIONS];

	return offset / layout->instruction_size <
		       field_of(kept[PHP_KEPT_N_INSTRUCTIONS], layout->function_n_instructions) &&
	       offset % layout->instruction_size == 0;
}

/* The evaluator keeps its frame in r14 and its instruction in r15, and writes that into the frame only before it calls
 * something that may ask. Until then the frame has what an earlier call has left there. */
static uint32_t line_of(const struct lister *lister, const uint64_t *kept, bool is_innermost)
{
	const __u64 *words = lister->header.words;

	if (is_innermost && words[WORD_USER_SP] == 0)
		return 0;
	if (is_innermost && words[WORD_USER_R14] == words[WORD_FRAME] &&
	    has_instruction(&lister->layout, kept, words[WORD_USER_R15]))
		return words[PHP_WORD_LINE] & INT32_MAX;
	return has_instruction(&lister->layout, kept, kept[PHP_KEPT_INSTRUCTION]) ? kept[PHP_KEPT_LINE] & INT32_MAX : 0;
}

static void push(struct lister *lister, struct runtime_frame frame)
{
	if (lister->frames->n < ARRAY_SIZE(lister->frames->items))
		lister->frames->items[lister->frames->n++] = frame;
	else
		lister->header.is_cut = true;
}

static void add_frame(struct lister *lister, const uint64_t *kept, bool is_innermost)
{
	struct runtime_frame frame = { .instruction = line_of(lister, kept, is_innermost) };
	uint64_t *ref = frame.function.words;

	ref[PHP_REF_DIGEST] = kept[PHP_KEPT_DIGEST];
	ref[PHP_REF_FIRST_LINE] = field_of(kept[PHP_KEPT_FIRST_LINE], lister->layout.function_first_line);
	for (size_t i = 0; i <= PHP_KEPT_FILE - PHP_KEPT_NAME; i++) {
		ref[PHP_REF_NAME + i] = kept[PHP_KEPT_NAME + i];
		ref[PHP_REF_STRINGS] |= (uint64_t)(kept[PHP_KEPT_NAME + i] != 0) << i;
	}
	push(lister, frame);
}

static void end_series(struct lister *lister)
{
	lister->series_ends[lister->n_series++] = (uint16_t)lister->frames->n;
	lister->has_loose_code = false;
}

static void list_series(struct lister *lister, struct cursor copied)
{
	const struct php_layout *layout = &lister->layout;

	for (bool is_innermost = true; copied.left > 0; is_innermost = false) {
		uint64_t kept[PHP_N_KEPT];
		uint32_t flags;

		cursor_copy(&copied, kept, sizeof(kept));
		flags = field_of(kept[PHP_KEPT_FLAGS], layout->frame_flags);
		/* A fiber begins with such a frame. Those beyond it have resumed the fiber, from another native stack.
		 */
		if (is_builtin(layout, kept) && kept[PHP_KEPT_NAME] == 0 && !is_innermost) {
			lister->header.is_cut = false;
			lister->is_in_fiber = true;
			return;
		}
		if (kept[PHP_KEPT_TYPE] == 0 || (is_builtin(layout, kept) && kept[PHP_KEPT_NAME] == 0))
			continue;
		if (kept[PHP_KEPT_FURTHER_DELEGATE] != 0)
			push(lister, (struct runtime_frame){});
		/* On the way to __call(), it has the name of a method that does not exist. */
		if (!(field_of(kept[PHP_KEPT_TYPE], layout->function_flags) & layout->trampoline_flag))
			add_frame(lister, kept, is_innermost);
		if (is_builtin(layout, kept))
			continue;
		lister->has_loose_code = true;
		if (!(flags & layout->entry_flag))
			continue;
		lister->first_is_generator |= lister->n_series == 0 && (flags & layout->generator_flag);
		end_series(lister);
	}
}

/* Series i is run by call i + shift. */
static void place_series(struct lister *lister, const struct evaluator_calls *calls, ssize_t shift)
{
	struct runtime_frames *frames = lister->frames;
	size_t n_placed = 0;

	for (size_t i = 0; i < lister->n_series; i++) {
		size_t call = i + (size_t)shift;

		for (size_t next = i == 0 ? 0 : lister->series_ends[i - 1]; next < lister->series_ends[i]; next++) {
			if ((ssize_t)call < 0)
				break;
			frames->items[n_placed] = frames->items[next];
			frames->items[n_placed++].stack_address = call < calls->n ? calls->stack_pointers[call] : 0;
		}
	}
	frames->n = n_placed;
}

/* A generator becomes the innermost frame while it still leads to whatever has resumed it last time. */
static bool is_being_resumed(const struct lister *lister)
{
	const struct frame_evidence *evidence = lister->evidence;
	struct native_frame leaf;

	return lister->first_is_generator && evidence->native_frame(evidence, 0, &leaf) &&
	       native_frame_is_in(&leaf, PHP_BIT, evidence->symbols[PHP_RESUME]);
}

/* The innermost call of the evaluator may not have begun yet for its series, or have ended it already. So they are
 * paired from the outermost, where both are known. */
static void pair_with_calls(struct lister *lister)
{
	const struct frame_evidence *evidence = lister->evidence;
	struct evaluator evaluator = {
		.runtime = PHP_BIT,
		.symbol = evidence->symbols[PHP_EVALUATOR],
		.callers = &evidence->symbols[PHP_RESUME],
		.n_callers = PHP_N_SYMBOLS - PHP_RESUME,
	};
	struct evaluator_calls calls;
	ssize_t shift = 0;

	evaluator_calls_find(evidence, evaluator, lister->n_series, &calls);
	lister->frames->is_at_root = lister->is_in_fiber && calls.n >= lister->n_series;
	if ((!evidence->is_truncated || lister->frames->is_at_root) && !lister->header.is_cut)
		shift = (ssize_t)calls.n - (ssize_t)lister->n_series;
	if (shift < -1 || is_being_resumed(lister)) {
		lister->frames->n = 0;
		return;
	}
	/* The JIT's code, which stands at the evaluator's start, keeps its instruction nowhere. */
	if (calls.first_address == evaluator.symbol.address && shift == 0)
		lister->frames->items[0].instruction = 0;
	place_series(lister, &calls, shift);
}

void php_list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames)
{
	struct lister lister = { .evidence = evidence, .layout = php_layout_of(evidence->facts), .frames = frames };
	struct cursor copy = evidence->copy, copied;

	cursor_copy(&copy, &lister.header, sizeof(lister.header));
	copied = cursor_take_array(&copy, lister.header.n_frames, PHP_N_KEPT * sizeof(uint64_t));
	if (copy.failed || lister.header.n_frames > ARRAY_SIZE(frames->items) || lister.layout.instruction_size == 0)
		return;
	list_series(&lister, copied);
	frames->is_cut = lister.header.is_cut;
	if (frames->is_cut && lister.has_loose_code)
		end_series(&lister);
	/* A whole list has no code outside its series, so this one was being changed. */
	if (lister.has_loose_code || lister.n_series == 0)
		frames->n = 0;
	else
		pair_with_calls(&lister);
}
