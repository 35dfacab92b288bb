/* upkeep: makes the store smaller as it ages. All of it runs in the caller's transaction, and times are the store's. */
#pragma once

#include "daemon/store/store.h"

struct store_limits {
	uint64_t bytes, age_ns;
};

/* Only the wall clock tells how long profd was not running, and a wrong one must not cost the history. So a block has
 * an age only if this run has seen that much time pass, or both clocks say so. */
struct upkeep_time {
	uint64_t now_ns, wall_ns;
	uint64_t run_begin_ns;
	uint64_t doubtful_ns; /* the pause before this run, for as long as the wall clock may yet be set */
};

/* Drops the oldest blocks, and what only they needed. */
void upkeep_enforce_limits(struct sql *store, struct store_limits limits, const struct upkeep_time *time);

/* Joins some blocks into a coarser one, or some pieces of a dictionary. False if there was nothing to do. */
bool upkeep_step(struct sql *store, struct store_limits limits, const struct upkeep_time *time);
