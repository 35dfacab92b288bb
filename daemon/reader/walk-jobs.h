/* walk-jobs: runs code walkers (code-walker.h) in the reader, and keeps what they have read from one job to the next.
 */
#pragma once

#include "daemon/roles/protocol.h"
#include "daemon/runtime/code-walker.h"

struct walker_state {
	uint64_t serial, uid;
	const struct code_walker *walker;
	void *own;
	struct function_texts functions;
	uint32_t n_answers;
	uint64_t used_ns;
};

DEFINE_VEC(walker_state_vec, struct walker_state);

/* With only a clock, it is empty. */
struct walk_jobs {
	const struct clock *clock;
	struct walker_state_vec states;
};

void walk_jobs_done(struct walk_jobs *jobs);

/* Appends the answer to a MESSAGE_WALK. */
int walk_jobs_answer(struct walk_jobs *jobs, struct cursor body, const struct process_memory *memory,
		     struct byte_vec *out);
