/* hotspot-frames: steps over HotSpot's frames on x86-64, from one that has made a call to the JVM's call stub.
 * Each step must come to an address that a call returns to, so a walk that reaches the stub has checked itself. */
#pragma once

#include "daemon/runtime/hotspot-code.h"

/* In words from an interpreted frame's frame pointer. The last two go by the version. */
enum {
	SLOT_RETURN = 1,
	SLOT_CALLER_FP = 0,
	SLOT_CALLER_SP = -1,
	SLOT_LAST_SP = -2, /* not 0 while it has called a method */
	SLOT_METHOD = -3,
};

struct java_walk {
	struct hotspot_jvm *jvm;
	uint64_t sample_ns;
	struct stack_copy stack;
	struct walked_frame_vec *frames;
	size_t first_frame; /* those before it are another sample's */
	bool is_out_of_bytes;
};

/* The registers of a frame that has made a call. `sp` is without what an adapter or the interpreter has added. */
struct java_caller {
	uint64_t pc, sp, fp;
};

/* 0 if the copy lacks it. */
uint64_t java_stack_word(struct java_walk *walk, uint64_t address);

static inline uint64_t java_slot(struct java_walk *walk, uint64_t fp, int slot)
{
	return java_stack_word(walk, fp + (uint64_t)slot * sizeof(uint64_t));
}

static inline int bytecode_pointer_slot(const struct hotspot_jvm *jvm)
{
	return jvm->layout.version == 8 ? -7 : -8;
}

struct java_caller java_caller_by_shape(struct java_walk *walk, uint64_t sp, uint64_t fp, struct frame_shape shape);
struct java_caller java_caller_by_fp(struct java_walk *walk, uint64_t fp);
struct java_caller java_caller_of_interpreted(struct java_walk *walk, uint64_t fp);

/* Whether a word in this part of the stack is an address that a call in an nmethod or the interpreter returns to. */
bool java_has_return_address(struct java_walk *walk, uint64_t start, uint64_t end);

/* These append frames. The first gives false, and appends none, unless `fp` is that of an interpreted frame. A
 * `bytecode_pointer` that is in its method counts before the one that the frame has saved. */
bool java_add_interpreted(struct java_walk *walk, uint64_t fp, uint64_t bytecode_pointer);
void java_add_blob(struct java_walk *walk, const struct hotspot_blob *blob, uint32_t scope);

/* Appends the caller's frames and all further out, as far as they can be found. */
struct walk_exit java_walk_callers(struct java_walk *walk, struct java_caller caller);
