/* walk-jobs: runs a code walker (code-walker.h) over the samples of a MESSAGE_WALK, and appends the answer. */
#pragma once

#include "daemon/runtime/code-walker.h"

int walk_job_answer(const struct code_walker *walker, void *state, const struct walk_context *context,
		    struct cursor starts, struct byte_vec *out);
