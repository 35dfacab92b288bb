/* stage: a testbed for fuzzing. Its time is fuzz_now_ns, and its helpers find what the input says. */
#pragma once

#include "tests/unit/support/testbed.h"

/* What the helpers find. */
struct world {
	struct cursor program;  /* every mapped file; if it is empty, they are made up */
	uint64_t program_start; /* of its copy in generated code */
	bool has_names;
	uint32_t runtimes; /* that every file holds, whatever it exports */
};

struct stage {
	struct testbed bed;
	struct world world;
	int program_fd;
};

/* There is one at a time. It takes the configuration, and is NULL if the source refuses to start. */
struct stage *stage_new(struct world world, struct config *config, const struct source_kind *kind, uint64_t begin_ns);
void stage_free(struct stage *stage);
DEFINE_CLEANUP(struct stage *, stage_free);

/* Records what still waits, asks for a profile and a timeline, and checks that they agree. Returns the
 * samples taken. */
uint64_t stage_count_samples(struct stage *stage);
