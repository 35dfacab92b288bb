/* A toy runtime, which shows all that a new one needs: this file, and a row in the table of runtimes.
 * Its interpreter keeps a record on the native stack for each call of a toy function: a magic word, and an address that
 * stands for the function. test-toy-runtime.c has that interpreter. */

#include "daemon/runtime/runtime.h"

#define CALL_MAGIC UINT64_C(0x746f792063616c6c)

extern const struct runtime runtime_toy;

static void list_frames(const struct frame_evidence *evidence, struct runtime_frames *frames)
{
	const struct stack_copy *stack = &evidence->stack;
	struct cursor words = stack->bytes;

	while (frames->n < ARRAY_SIZE(frames->items) && words.left >= 2 * sizeof(uint64_t)) {
		struct runtime_frame frame = { .stack_address = stack->start + (stack->bytes.left - words.left) };

		if (cursor_u64(&words) != CALL_MAGIC)
			continue;
		frame.code_address = cursor_u64(&words);
		frames->items[frames->n++] = frame;
	}
}

const struct runtime runtime_toy = {
	.bit = 1 << 7,
	.exports = (const char *const[]){ "toy_interpret", NULL },
	.list_frames = list_frames,
};
