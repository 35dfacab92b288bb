/* Turns a copy of Ruby's frames into a list, and finds the native frame that runs each. This runs in the loop. */

#include "daemon/runtime/ruby.h"

#define TAGS_MAX (2 * RECIPE_FRAMES_MAX)

/* An outer environment's address has flags in these bits. */
#define ENVIRONMENT_FLAGS 3

#define ROOT_FRAME_SIZE_MAX 512
#define TAG_FRAME_SIZE_MAX (16 * KIB)

/* It is beyond any table of lines. */
#define NO_INSTRUCTION INT32_MAX

struct tag {
	uint64_t address;
	uint64_t resume_address; /* which tells the function that has made it */
	bool is_nil;
};

struct lister {
	const struct frame_evidence *evidence;
	struct ruby_layout layout;
	struct copy_header header;
	struct runtime_frames *frames;

	/* For each listed frame. */
	struct {
		uint64_t environment, outer_environment;
		size_t series;
	} places[RECIPE_FRAMES_MAX];
	size_t n_series;
	bool innermost_is_listed;

	struct tag tags[TAGS_MAX]; /* innermost first */
	size_t n_tags;
	bool has_all_tags;
};

/* A frame that is making a call has the address of the next instruction. The innermost may also be at that itself, and
 * have come there by a jump. */
static uint32_t instruction_of(const uint64_t *kept, bool is_innermost)
{
	uint64_t index = (kept[RUBY_KEPT_INSTRUCTION] - kept[RUBY_KEPT_INSTRUCTIONS]) / sizeof(uint64_t);

	if (index >= NO_INSTRUCTION / RUBY_POSITIONS)
		return NO_INSTRUCTION;
	return index == 0 ? 0 : (uint32_t)(RUBY_POSITIONS * (index - 1) + is_innermost);
}

/* An extension is loaded under a frame like a file's, which has no code. */
static bool runs_ruby(const uint64_t *kept)
{
	uint64_t flags = kept[RUBY_KEPT_FLAGS], kind = flags & RUBY_FRAME_KIND_MASK;

	return !(flags & RUBY_FRAME_IS_C) && kind != RUBY_FRAME_DUMMY &&
	       !(kind == RUBY_FRAME_OF_FILE && kept[RUBY_KEPT_INSTRUCTION] == 0);
}

static void add_frame(struct lister *lister, const uint64_t *kept, bool is_innermost)
{
	struct runtime_frame frame = { .instruction = instruction_of(kept, is_innermost) };
	bool is_singleton = kept[RUBY_KEPT_OWNER_FLAGS] & lister->layout.singleton_flag;
	uint64_t *ref = frame.function.words;
	size_t index = lister->frames->n++;

	ref[RUBY_REF_NAMES_DIGEST] = kept[RUBY_KEPT_NAMES_DIGEST];
	ref[RUBY_REF_LINES_DIGEST] = kept[RUBY_KEPT_LINES_DIGEST];
	ref[RUBY_REF_ISEQ] = kept[RUBY_KEPT_ISEQ];
	if (kept[RUBY_KEPT_CLASS_DIGEST] != 0) {
		is_singleton &= (kept[RUBY_KEPT_OWNER_FLAGS] & RUBY_TYPE_MASK) == RUBY_TYPE_CLASS;
		ref[RUBY_REF_CLASS_DIGEST] = kept[RUBY_KEPT_CLASS_DIGEST] << 1 | is_singleton;
		ref[RUBY_REF_CLASS_NAME] = kept[RUBY_KEPT_CLASS_NAME];
		ref[RUBY_REF_CLASS_FLAGS] = kept[RUBY_KEPT_CLASS_FLAGS];
	}
	lister->frames->items[index] = frame;
	lister->places[index].series = lister->n_series;
	lister->places[index].environment = kept[RUBY_KEPT_ENVIRONMENT];
	lister->places[index].outer_environment =
		kept[RUBY_KEPT_FLAGS] & RUBY_FRAME_IS_LOCAL
			? 0
			: kept[RUBY_KEPT_OUTER_ENVIRONMENT] & ~(uint64_t)ENVIRONMENT_FLAGS;
}

/* False if the last series is not closed. Methods in C are left to their native frames. */
static bool list_series(struct lister *lister, struct cursor copied)
{
	bool is_closed = true;

	for (bool is_innermost = true; copied.left > 0; is_innermost = false) {
		uint64_t kept[RUBY_N_KEPT];

		cursor_copy(&copied, kept, sizeof(kept));
		if (!runs_ruby(kept))
			continue;
		add_frame(lister, kept, is_innermost);
		lister->innermost_is_listed |= is_innermost;
		is_closed = kept[RUBY_KEPT_FLAGS] & RUBY_FRAME_IS_ENTRY;
		lister->n_series += is_closed;
	}
	return is_closed;
}

/* A block has the class of the method that it is written in, if that is on the stack too. */
static void pass_classes_to_blocks(struct lister *lister)
{
	static const size_t words[] = { RUBY_REF_CLASS_DIGEST, RUBY_REF_CLASS_NAME, RUBY_REF_CLASS_FLAGS };
	struct runtime_frames *frames = lister->frames;

	for (size_t inner = frames->n; inner-- > 0;) {
		uint64_t wanted = lister->places[inner].outer_environment;
		size_t outer = inner + 1;

		while (wanted != 0 && outer < frames->n && lister->places[outer].environment != wanted)
			outer++;
		if (wanted == 0 || outer == frames->n)
			continue;
		ARRAY_FOREACH(word, words)
			frames->items[inner].function.words[*word] = frames->items[outer].function.words[*word];
	}
}

/* The compiler's has the frame pointer, the address, and the stack pointer, which a shadow stack's may precede. The C
 * library's has registers of the callers there, and glibc scrambles the second. */
static struct ruby_jump_buffer kind_of_buffer(const struct stack_copy *stack, uint64_t address)
{
	struct cursor buffer = cursor_slice(stack->bytes, address - stack->start, RUBY_COMPILERS_BUFFER.size);
	uint64_t words[4];

	cursor_copy(&buffer, words, sizeof(words));
	if (words[1] != 0 && words[1] >> 47 == 0 && MIN(address - words[2], address - words[3]) < TAG_FRAME_SIZE_MAX)
		return RUBY_COMPILERS_BUFFER;
	return RUBY_LIBRARYS_BUFFER;
}

/* They are in the sampled thread's own stack, which proves that the context is that thread's. */
static void read_tags(struct lister *lister)
{
	const struct stack_copy *stack = &lister->evidence->stack;
	const struct ruby_layout *layout = &lister->layout;
	const __u64 *words = lister->header.words;
	uint64_t address = words[RUBY_WORD_TAG], previous, value;
	struct ruby_jump_buffer buffer = kind_of_buffer(stack, address + layout->tag_buffer);

	while (address != 0 && lister->n_tags < TAGS_MAX) {
		struct tag tag = { .address = address };

		if (!stack_copy_read(stack, address + layout->tag_value, &value) ||
		    !stack_copy_read(stack, address + layout->tag_buffer + buffer.resume_address,
				     &tag.resume_address) ||
		    !stack_copy_read(stack, address + layout->tag_buffer + buffer.size, &previous) ||
		    (previous != 0 && previous <= address))
			return;
		tag.is_nil = value == layout->nil;
		lister->tags[lister->n_tags++] = tag;
		/* Beyond Ruby's own stack, if that lies within the native one, there is only the start of the thread.
		 */
		if (address < words[RUBY_WORD_STACK] && previous >= words[RUBY_WORD_STACK_END])
			previous = 0;
		address = previous;
	}
	lister->has_all_tags = address == 0;
}

/* The tags of the function that has made the one at `last`. 0 unless it is the outermost of them, and they are all nil.
 */
static size_t count_likely_tags(const struct lister *lister, size_t last)
{
	size_t n = 0;

	for (size_t i = lister->n_tags; i-- > 0;) {
		if (lister->tags[i].resume_address != lister->tags[last].resume_address)
			continue;
		if (i > last || !lister->tags[i].is_nil)
			return 0;
		n++;
	}
	return n;
}

/* Other functions make tags too, and a stripped file does not say which is the evaluator. But only that sets their
 * value, to nil, and it has one for each series, or one more or less while a series begins or ends. The thread's
 * outermost tag is the last to be tried, since that is mostly of what has started Ruby. Returns how many it has. */
static size_t find_evaluator(const struct lister *lister, uint64_t *ret_resume_address)
{
	bool is_whole = lister->has_all_tags && !lister->header.is_cut;
	size_t best = 0, least_error = is_whole ? 2 : SIZE_MAX;

	for (size_t turn = 1; turn <= lister->n_tags; turn++) {
		size_t index = (2 * lister->n_tags - 1 - turn) % lister->n_tags, n = count_likely_tags(lister, index);
		size_t error = n > lister->n_series ? n - lister->n_series : lister->n_series - n;

		if (n == 0 || error >= least_error)
			continue;
		*ret_resume_address = lister->tags[index].resume_address;
		least_error = error;
		best = n;
	}
	return best;
}

/* They are paired from the outermost, where both are known. A series that has no tag yet is left out. */
static void place_series(struct lister *lister)
{
	struct runtime_frames *frames = lister->frames;
	uint64_t resume_address = 0, addresses[TAGS_MAX];
	size_t n_calls = find_evaluator(lister, &resume_address), n = 0;
	ssize_t shift = 0;

	for (size_t i = 0; i < lister->n_tags && n < n_calls; i++)
		if (lister->tags[i].resume_address == resume_address)
			addresses[n++] = lister->tags[i].address;
	if (lister->has_all_tags && !lister->header.is_cut)
		shift = (ssize_t)n - (ssize_t)lister->n_series;

	n_calls = n;
	n = 0;
	for (size_t i = 0; i < frames->n && n_calls > 0; i++) {
		ssize_t call = (ssize_t)lister->places[i].series + shift;

		if (call < 0)
			continue;
		frames->items[n] = frames->items[i];
		frames->items[n++].stack_address = (size_t)call < n_calls ? addresses[call] : 0;
	}
	lister->innermost_is_listed &= shift >= 0;
	frames->n = n;
}

/* The JIT's code brings its frame's instruction up to date only before it calls a method. */
static bool is_in_generated_code(const struct frame_evidence *evidence, uint64_t stack_address)
{
	struct native_frame native;

	for (size_t level = 0;
	     evidence->native_frame(evidence, level, &native) && native.stack_pointer <= stack_address; level++)
		if (native.is_generated)
			return true;
	return false;
}

/* A fiber has Ruby's own stack above its native one, and so has a thread before 3.3. That takes more than the kernel
 * copies, and beyond it lies only the start of the thread. */
static bool ends_below_own_stack(const struct lister *lister)
{
	const struct frame_evidence *evidence = lister->evidence;
	struct native_frame native, outermost = {};

	for (size_t level = 0; evidence->native_frame(evidence, level, &native); level++)
		outermost = native;
	return (outermost.runtimes & RUBY_BIT) && lister->has_all_tags &&
	       lister->header.words[RUBY_WORD_STACK] - outermost.stack_pointer < ROOT_FRAME_SIZE_MAX;
}

void ruby_list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames)
{
	struct cursor copy = evidence->copy, copied;
	struct lister lister;

	/* Its arrays are large, and are filled before they are used. */
	lister.evidence = evidence;
	lister.layout = ruby_layout_of(evidence->facts);
	lister.frames = frames;
	lister.n_series = lister.n_tags = 0;
	lister.innermost_is_listed = lister.has_all_tags = false;

	cursor_copy(&copy, &lister.header, sizeof(lister.header));
	copied = cursor_take_array(&copy, lister.header.n_frames, RUBY_N_KEPT * sizeof(uint64_t));
	if (copy.failed || lister.header.n_frames > ARRAY_SIZE(frames->items))
		return;
	frames->is_cut = lister.header.is_cut;
	if (!list_series(&lister, copied)) {
		/* A whole list has no frames outside its series, so this one was being changed. */
		if (!frames->is_cut)
			frames->n = 0;
		lister.n_series++;
	}
	pass_classes_to_blocks(&lister);
	read_tags(&lister);
	place_series(&lister);
	frames->is_at_root = evidence->is_truncated && ends_below_own_stack(&lister);
	if (frames->n > 0 && lister.innermost_is_listed &&
	    is_in_generated_code(evidence, frames->items[0].stack_address))
		frames->items[0].instruction = NO_INSTRUCTION;
}
