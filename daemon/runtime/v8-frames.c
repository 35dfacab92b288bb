/* V8's recipe, and how its copy is matched with the native frames.
 * The copier follows the frame pointers, and takes each frame for a function's. The unwinder knows which of them are.
 */

#include "daemon/runtime/recipe-builder.h"
#include "daemon/runtime/v8.h"

#define WORD 8

/* A frame's words, from the lowest that is read. */
enum {
	SLOT_BYTECODE_OFFSET,
	SLOT_BYTECODE,
	SLOT_N_ARGUMENTS,
	SLOT_CLOSURE,
	SLOT_CONTEXT, /* a frame of no function has a small number there */
	SLOT_CALLER_FP,
	SLOT_RETURN,
	N_SLOTS,
};

/* The words of a copy's header. A builtin that has no frame has its return address on top of the stack. */
enum {
	WORD_NEXT_PC = WORD_FIRST_FREE,
	WORD_TOP,
	WORD_TOP_PROOF, /* two */
};

enum {
	KEPT_FRAME,
	KEPT_PC,
	KEPT_PROOF, /* two */
	KEPT_FUNCTION = KEPT_PROOF + 2,
	KEPT_FUNCTION_DATA,
	KEPT_FUNCTION_NUMBER,
	KEPT_SCRIPT_NUMBER,
	KEPT_SCRIPT_LENGTH,
	KEPT_BYTECODE,
	KEPT_BYTECODE_OFFSET,
	N_KEPT,
};

static struct recipe_condition is_pointer(uint8_t word)
{
	return (struct recipe_condition){ .word = word, .mask = 7, .value = 1 };
}

static struct recipe_read object_read(uint8_t object, int32_t offset, uint8_t to)
{
	return read_when(is_pointer(object), field_read(object, offset - 1, to));
}

static struct recipe_read proof_read(uint8_t pc, uint8_t to)
{
	return (struct recipe_read){ .from = pc, .offset = -V8_PROOF_SIZE / 2, .size = V8_PROOF_SIZE, .to = to };
}

static void add_function_reads(const struct v8_layout *layout, uint8_t slots, struct recipe_builder *builder)
{
	uint8_t *kept = builder->recipe.kept, closure = recipe_new_word(builder);
	uint8_t fields = recipe_new_words(builder, layout->function_number / WORD + 1);
	uint8_t script = recipe_new_words(builder, V8_SCRIPT_NUMBER / WORD + 1);
	struct recipe_read read = address_read(slots + SLOT_CLOSURE, 0, closure);

	/* A read that fails costs a fault, so each is tried only on what may be a pointer. */
	read.when = is_pointer(slots + SLOT_CONTEXT);
	recipe_add_frame_read(builder, read);
	kept[KEPT_FUNCTION] = recipe_new_word(builder);
	recipe_add_frame_read(builder, object_read(closure, layout->closure_function, kept[KEPT_FUNCTION]));

	read = object_read(kept[KEPT_FUNCTION], 0, fields);
	read.size = (uint8_t)(layout->function_number + sizeof(int32_t));
	recipe_add_frame_read(builder, read);
	kept[KEPT_FUNCTION_DATA] = fields + V8_FUNCTION_DATA / WORD;
	kept[KEPT_FUNCTION_NUMBER] = (uint8_t)(fields + layout->function_number / WORD);

	read = object_read((uint8_t)(fields + layout->function_script / WORD), 0, script);
	read.size = V8_SCRIPT_NUMBER + WORD;
	recipe_add_frame_read(builder, read);
	kept[KEPT_SCRIPT_NUMBER] = script + V8_SCRIPT_NUMBER / WORD;
	kept[KEPT_SCRIPT_LENGTH] = recipe_new_word(builder);
	read = object_read(script + V8_SCRIPT_SOURCE / WORD, V8_STRING_LENGTH, kept[KEPT_SCRIPT_LENGTH]);
	read.size = sizeof(int32_t);
	recipe_add_frame_read(builder, read);
}

struct recipe v8_recipe(const struct v8_layout *layout)
{
	struct recipe_builder builder;
	struct recipe_read proof;
	uint8_t *kept = builder.recipe.kept, slots;

	recipe_builder_init(&builder);
	recipe_add_first_read(&builder, address_read(WORD_USER_FP, 0, WORD_FRAME));
	recipe_add_first_read(&builder, address_read(WORD_USER_PC, 0, WORD_NEXT_PC));
	recipe_add_first_read(&builder, field_read(WORD_USER_SP, 0, WORD_TOP));
	recipe_add_first_read(&builder, proof_read(WORD_TOP, WORD_TOP_PROOF));

	slots = recipe_new_words(&builder, N_SLOTS);
	recipe_add_frame_read(&builder, (struct recipe_read){ .from = WORD_FRAME,
							      .offset = -SLOT_CALLER_FP * WORD,
							      .size = N_SLOTS * WORD,
							      .to = slots });
	add_function_reads(layout, slots, &builder);
	kept[KEPT_PROOF] = recipe_new_words(&builder, 2);
	kept[KEPT_PROOF + 1] = kept[KEPT_PROOF] + 1;
	proof = proof_read(WORD_NEXT_PC, kept[KEPT_PROOF]);
	proof.when = is_pointer(kept[KEPT_FUNCTION]);
	recipe_add_frame_read(&builder, proof);
	kept[KEPT_PC] = recipe_new_word(&builder);
	recipe_add_frame_read(&builder, address_read(WORD_NEXT_PC, 0, kept[KEPT_PC]));
	recipe_add_frame_read(&builder, address_read(slots + SLOT_RETURN, 0, WORD_NEXT_PC));

	kept[KEPT_FRAME] = WORD_FRAME;
	kept[KEPT_BYTECODE] = slots + SLOT_BYTECODE;
	kept[KEPT_BYTECODE_OFFSET] = slots + SLOT_BYTECODE_OFFSET;
	builder.recipe.needs_frame_pointer = true;
	builder.recipe.n_kept = N_KEPT;
	builder.recipe.link = slots + SLOT_CALLER_FP;
	assert(!builder.failed);
	return builder.recipe;
}

struct lister {
	const struct frame_evidence *evidence;
	struct v8_layout layout;
	struct copy_header header;
};

/* The copier knows the address in a frame only from the frame before, and misses it behind a builtin that has none. */
static void add_instruction(const struct lister *lister, const uint64_t *kept, const struct native_frame *native,
			    size_t level, uint64_t *ref)
{
	const struct stack_copy *stack = &lister->evidence->stack;
	struct cursor pushed = cursor_slice(stack->bytes, native->stack_pointer - WORD - stack->start, WORD);
	uint64_t pc = level == 0 ? lister->header.words[WORD_USER_PC] : cursor_u64(&pushed);
	const void *proof = &kept[KEPT_PROOF];

	if (pc != kept[KEPT_PC]) {
		if (pc != lister->header.words[WORD_TOP])
			return;
		proof = &lister->header.words[WORD_TOP_PROOF];
	}
	ref[V8_REF_PC] = pc;
	memcpy(&ref[V8_REF_PROOF], proof, V8_PROOF_SIZE);
	ref[V8_REF_MORE] |= level != 0;
}

static struct runtime_frame frame_of(const struct lister *lister, const uint64_t *kept,
				     const struct native_frame *native, size_t level)
{
	uint32_t number = (uint32_t)(kept[KEPT_FUNCTION_NUMBER] >> field_shift(lister->layout.function_number));
	struct runtime_frame frame = { .level = (uint32_t)level, .instruction = INT32_MAX };
	uint64_t *ref = frame.function.words;

	ref[V8_REF_FUNCTION] = kept[KEPT_FUNCTION];
	ref[V8_REF_NUMBERS] = pair_key((uint32_t)v8_smi(kept[KEPT_SCRIPT_NUMBER]), number);
	ref[V8_REF_MORE] = kept[KEPT_SCRIPT_LENGTH] << 32;
	/* The interpreter saves its place in the frame only for a call, whose callee then has the first frame. */
	if (native->is_generated)
		add_instruction(lister, kept, native, level, ref);
	else if (kept[KEPT_FRAME] != lister->header.words[WORD_USER_FP] &&
		 kept[KEPT_BYTECODE] == kept[KEPT_FUNCTION_DATA] && v8_is_smi(kept[KEPT_BYTECODE_OFFSET]))
		frame.instruction =
			MIN((uint32_t)(kept[KEPT_BYTECODE_OFFSET] >> 32) + 1 - lister->layout.bytecode_start,
			    frame.instruction);
	return frame;
}

/* V8's builtins are in its file, but were not made by a compiler. Those that have a closure are left as they are. */
static uint64_t slot_of(const struct stack_copy *stack, uint64_t fp, int slot)
{
	struct cursor word =
		cursor_slice(stack->bytes, fp + (uint64_t)(slot - SLOT_CALLER_FP) * WORD - stack->start, WORD);

	return cursor_u64(&word);
}

/* V8's builtins are in its file, but were not made by a compiler. In a prologue, the closure's slot still has what was
 * there before. */
static bool has_closure(const struct stack_copy *stack, const struct native_frame *native, uint64_t fp)
{
	if (!native->is_generated && (!(native->runtimes & V8_BIT) || native->has_tables))
		return false;
	return native->size >= (N_SLOTS - SLOT_CLOSURE) * WORD && v8_is_pointer(slot_of(stack, fp, SLOT_CONTEXT)) &&
	       v8_is_pointer(slot_of(stack, fp, SLOT_CLOSURE));
}

void v8_list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames)
{
	struct lister lister = { .evidence = evidence, .layout = v8_layout_of(evidence->facts) };
	struct cursor copy = evidence->copy, copied;
	uint64_t kept[N_KEPT] = {};
	struct native_frame native;

	cursor_copy(&copy, &lister.header, sizeof(lister.header));
	copied = cursor_take_array(&copy, lister.header.n_frames, sizeof(kept));
	/* On its way into the kernel, a thread has yet to save its registers. */
	if (lister.header.words[WORD_USER_SP] != evidence->stack.start)
		return;
	for (size_t level = 0;
	     frames->n < ARRAY_SIZE(frames->items) && evidence->native_frame(evidence, level, &native); level++) {
		uint64_t fp = native.stack_pointer + native.size - (N_SLOTS - SLOT_CALLER_FP) * WORD;

		if (!has_closure(&evidence->stack, &native, fp))
			continue;
		while (kept[KEPT_FRAME] < fp && copied.left > 0)
			cursor_copy(&copied, kept, sizeof(kept));
		/* One that the copier has missed is a function all the same. A builtin that has a closure is left as it
		 * is. */
		if (kept[KEPT_FRAME] != fp || !v8_is_pointer(kept[KEPT_FUNCTION]))
			frames->items[frames->n++] = (struct runtime_frame){ .level = (uint32_t)level };
		else if (v8_is_pointer(kept[KEPT_FUNCTION_DATA]))
			frames->items[frames->n++] = frame_of(&lister, kept, &native, level);
	}
}
