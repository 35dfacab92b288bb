/* upkeep: makes the store smaller as it ages. All of it runs in the caller's transaction, and times are the store's. */
#pragma once

#include "daemon/store/database/store.h"

struct store_limits {
	uint64_t bytes, age_ns;
};

/* The store's clock has only time that is known to have passed, so no wall clock can make anything old. */
static inline bool has_age(uint64_t ns, uint64_t age_ns, uint64_t now_ns)
{
	return ns <= now_ns && now_ns - ns >= age_ns;
}

/* Drops the oldest blocks, and what only they needed. */
void upkeep_enforce_limits(struct sql *store, struct store_limits limits, uint64_t now_ns);

/* Joins some blocks into a coarser one, or some pieces of a dictionary. False if there was nothing to do. */
bool upkeep_step(struct sql *store, struct store_limits limits, uint64_t now_ns);
