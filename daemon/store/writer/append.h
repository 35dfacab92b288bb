/* append: adds a batch to the store, in the caller's transaction. */
#pragma once

#include "daemon/store/database/store.h"

/* What a batch fails with if it does not follow on from what the store has. No system call fails with it. */
#define STORE_OUT_OF_STEP ECHRNG

/* A batch that is there already is skipped. One may take the place of lost blocks at the end. */
void store_append_batch(struct sql *store, const struct run *run, const struct batch_head *head,
			const struct cursor parts[N_PARTS]);
