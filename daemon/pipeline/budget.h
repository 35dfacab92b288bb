/* budget: measures what profd uses, and holds it to its budgets: one of memory, and one of CPU time for each source.
 * A source after the first is charged with the time that reading its samples takes. The first is charged with all the
 * rest, the helpers included. So a costly source lowers its own rate, and never another's. */
#pragma once

#include "daemon/pipeline/source.h"

struct memory_budget {
	uint64_t next_shedding_ns, next_warning_ns;
	uint64_t n_dropped_segments; /* of history, at the last check */
	bool is_exceeded;
};

/* Whether the pass must add the time for the source's samples to its `cpu_ns`. */
static inline bool budget_times_source(const struct source *source)
{
	return source->number > 0 && source->kind->cpu_budget;
}

/* For work on waits that is not done in their source's own calls. */
void budget_charge_waits(struct pipeline *pipeline, uint64_t cpu_ns);

/* About once a second. */
void budget_check_cpu(struct pipeline *pipeline, uint64_t now_ns);

/* Every few seconds. */
void budget_check_memory(struct pipeline *pipeline, uint64_t now_ns);

/* For a new configuration. Every source is back at its full rate. */
void budget_start_over(struct pipeline *pipeline);

/* What history may take of the memory budget. */
size_t budget_history_bytes(const struct pipeline *pipeline);

void budget_describe_memory(const struct pipeline *pipeline, json_t *status);
