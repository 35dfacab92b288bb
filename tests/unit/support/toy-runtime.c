/* A toy runtime, which shows all that a new one needs: this file, and a row in the table of runtimes.
 * Its interpreter keeps a record on the native stack for each call of a toy function: a magic word, and an address that
 * stands for the function. test-toy-runtime.c has that interpreter. */

#include "daemon/runtime/runtime.h"

#define CALL_MAGIC UINT64_C(0x746f792063616c6c)

extern const struct runtime runtime_toy;

static size_t list_frames(const struct stack_copy *copy, struct runtime_frame *frames, size_t n_max)
{
	struct cursor words = copy->bytes;
	size_t n = 0;

	while (n < n_max && words.left >= 2 * sizeof(uint64_t)) {
		uint64_t address = copy->start + (copy->bytes.left - words.left);

		if (cursor_u64(&words) == CALL_MAGIC)
			frames[n++] =
				(struct runtime_frame){ .stack_address = address, .code_address = cursor_u64(&words) };
	}
	return n;
}

const struct runtime runtime_toy = {
	.bit = 1 << 7,
	.exports = (const char *const[]){ "toy_interpret", NULL },
	.list_frames = list_frames,
};
