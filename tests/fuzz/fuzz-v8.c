/* A node process's memory (interpreters.h). The seeds are made-v8.h, in each version. */

#include "tests/fuzz/interpreters.h"
#include "tests/unit/support/made-v8.h"

static_assert(MADE_V8_BASE == INPUT_BASE, "a seed lies where it was made for");
static_assert(MADE_V8_MIRROR == INPUT_MIRROR, "and so does its mirror");

static bool native_frame(const struct frame_evidence *evidence, size_t level, struct native_frame *ret)
{
	*ret = (struct native_frame){
		.stack_pointer = AT_STACK + level * FRAME_SIZE,
		.size = FRAME_SIZE,
		.runtimes = V8_BIT,
		.is_generated = level != 1,
	};
	return level < 3;
}

bool fuzz_input(struct cursor bytes)
{
	struct fuzzed_interpreter fuzzed = {
		.runtime = V8_BIT,
		.first_words = { [WORD_USER_FP] = FIRST_FP, [WORD_USER_PC] = AT_PC, [WORD_USER_SP] = AT_STACK },
		.stack = { AT_STACK, AT_ISOLATE },
		.native_frame = native_frame,
	};

	for (size_t i = 0; i <= V8_MINOR; i++)
		fuzzed.symbols[i].address = AT_SYMBOLS + 8 * i;
	return fuzz_interpreter(&fuzzed, bytes);
}

void fuzz_make_seeds(char **files)
{
	for (const struct v8_layout *layout = v8_layouts; layout->major != 0; layout++) {
		made_v8_init(layout);
		seed_put(made_v8_at(MADE_V8_BASE), MADE_V8_SIZE);
		seed_save();
	}
}
