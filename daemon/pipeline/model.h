/* model: what samples are resolved against, and a sample that waits for it. All recorders share one model. */
#pragma once

#include "daemon/machine/machine.h"
#include "daemon/unwind/unwind.h"

struct model {
	struct catalog *catalog;
	struct machine *machine;
	struct live_memory *memory;
};

struct resolved {
	struct process *process; /* NULL if it is not known */
	struct task task;
};

/* Finds who took a sample, and unwinds it. False if it can wait and must. The result lasts as long as the stack does.
 */
bool model_resolve(const struct model *model, const struct record *record, bool can_wait,
		   struct unwind_progress *progress, struct stack *stack, struct resolved *ret);

/* A copy that outlives the source's memory. */
struct held_sample {
	TAILQ_ENTRY(held_sample) entry; /* for its owner */
	struct unwind_progress progress;
	struct record record; /* its cursors point into `bytes` */
	size_t size;          /* without the progress */
	uint8_t bytes[];
};

/* It takes the progress, unless there is no memory: then it is NULL. */
struct held_sample *held_sample_new(const struct record *record, const struct unwind_progress *progress);

/* Accepts NULL. */
void held_sample_free(struct held_sample *held);

static inline size_t held_sample_bytes(const struct held_sample *held)
{
	return held->size + unwind_progress_bytes(&held->progress);
}
