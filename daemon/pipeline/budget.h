/* budget: measures what profd uses, and holds it to its budgets of CPU time and of memory. */
#pragma once

#include "daemon/pipeline/rate-governor.h"
#include "daemon/pipeline/sampling.h"

/* Zeroed apart from its first member to begin with. */
struct budget {
	struct sampling *sampling;

	struct rate_governor governor;
	struct budget_window totals; /* when the current window began */
	uint64_t next_shedding_ns, next_warning_ns, n_dropped_segments;
	bool is_over_memory;
};

/* About once a second. */
void budget_check_cpu(struct budget *budget, uint64_t now_ns);

/* Every few seconds. */
void budget_check_memory(struct budget *budget, uint64_t now_ns);

/* For a new configuration. */
void budget_start_over(struct budget *budget);

/* What history may take of the memory budget. */
size_t budget_history_bytes(const struct budget *budget);

void budget_describe(const struct budget *budget, json_t *status);
