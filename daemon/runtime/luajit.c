/* LuaJIT. A trace runs in the interpreter's own frame, which it may extend, and leaves only by way of the interpreter.
 * So no path leads from its instructions to a return. Lua's functions are not shown. */

#include "daemon/runtime/runtime.h"

/* Of the interpreter's frame on x86-64, which saves the address of the one before it, with flags in the low bits. */
#define FRAME_SIZE 80
#define EARLIER_FRAME_DEPTH 48
#define EARLIER_FRAME_FLAGS 3
#define STACK_SIZE_MAX (64 * MIB)

static const char *const exports[] = { "luaJIT_setmode", NULL };

static bool may_end_generated_frame(const struct stack_copy *stack, uint64_t sp, uint64_t cfa)
{
	uint64_t earlier;

	if (cfa - sp < FRAME_SIZE || !stack_copy_read(stack, cfa - EARLIER_FRAME_DEPTH, &earlier))
		return false;
	return earlier <= EARLIER_FRAME_FLAGS || earlier - cfa < STACK_SIZE_MAX;
}

const struct runtime runtime_luajit = {
	.bit = 1 << 6,
	.exports = exports,
	.frame_pointers = FRAME_POINTERS_NOT_KEPT,
	.may_end_generated_frame = may_end_generated_frame,
};
