/* thrift: measures what profd uses, and holds it to its budgets of CPU time and of memory. */
#pragma once

#include "daemon/capture/budget.h"
#include "daemon/live/sampling.h"

/* Zeroed apart from its first member to begin with. */
struct thrift {
	struct sampling *sampling;

	struct budget budget;
	struct budget_window totals; /* when the current window began */
	uint64_t next_shedding_ns, next_warning_ns, n_dropped_segments;
	bool is_over_memory;
};

/* About once a second. */
void thrift_check_cpu(struct thrift *thrift, uint64_t now_ns);

/* Every few seconds. */
void thrift_check_memory(struct thrift *thrift, uint64_t now_ns);

/* For a new configuration. */
void thrift_start_over(struct thrift *thrift);

/* What history may take of the memory budget. */
size_t thrift_history_bytes(const struct thrift *thrift);

void thrift_describe(const struct thrift *thrift, json_t *status);
