/* append: adds a batch to the store, in the caller's transaction. */
#pragma once

#include "daemon/store/database/store.h"

/* A batch that is there already is skipped. One may take the place of lost blocks at the end. */
void store_append_batch(struct sql *store, const struct run *run, const struct batch_head *head,
			const struct cursor parts[N_PARTS]);
