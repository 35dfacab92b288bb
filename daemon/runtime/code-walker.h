/* code-walker: how to get the frames of a runtime whose generated code is on the native stack, but can be stepped over
 * and named only by the runtime's own tables.
 *
 *   1. The reader inspects the runtime as it does an interpreter (interpreter-kind.h), and finds where its code lies.
 *   2. A sample that comes to such code waits. The reader gets its registers and the rest of its stack's copy.
 *   3. The walker steps over the runtime's frames until it is back in native code, and names them. The unwinder goes on
 *      from there.
 *
 * The tables are read some time after the sample, so the walker must prove that they still say what they said then. */
#pragma once

#include "common/clock.h"
#include "common/cursor.h"
#include "daemon/runtime/function-texts.h"

#define WALKED_FRAMES_MAX 4096

struct walk_start {
	uint64_t time_ns, pc, sp;
	uint64_t registers[16];  /* by DWARF's numbers; 0 where they are not known */
	uint32_t is_interrupted; /* `pc` is exact, rather than after a call */
	uint32_t stack_size;     /* of the copy, which begins at `sp` */
};

struct walked_frame {
	uint32_t function; /* NO_FUNCTION if it is not proved */
	uint32_t line;     /* or 0 */
};

DEFINE_VEC(walked_frame_vec, struct walked_frame);

/* The native caller of the outermost frame. It is zeroed if the walk has not come that far. */
struct walk_exit {
	uint64_t pc, sp, fp;
};

/* What a walker works with during one job. */
struct walk_context {
	const struct process_memory *memory;
	const struct clock *clock;
};

/* All of this runs in the reader, on the state of the runtime's kind. */
struct code_walker {

	/* Around the walks of a job. The context stays valid in between. If end_job() gives false, something has
	 * changed meanwhile, and the walks must be made again. */
	void (*begin_job)(void *state, const struct walk_context *context);
	bool (*end_job)(void *state);

	/* It lasts as long as the state. */
	struct function_texts *(*functions)(void *state);

	/* Appends the frames, innermost first. */
	struct walk_exit (*walk)(void *state, const struct walk_start *start, struct cursor stack,
				 struct walked_frame_vec *frames);
};
