/* upkeep: makes the store smaller as it ages. All of it runs in the caller's transaction, and times are the store's. */
#pragma once

#include "daemon/store/database/store.h"

/* Drops the oldest blocks, and what only they needed. */
void upkeep_enforce_limits(struct sql *store, struct store_limits limits, uint64_t now_ns);

/* Joins some blocks into a coarser one, or some pieces of a dictionary. False if there was nothing to do. */
bool upkeep_step(struct sql *store, struct store_limits limits, uint64_t now_ns);
