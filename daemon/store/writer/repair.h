/* repair: finds the damaged rows of a store whose pages are sound, and takes out only those.
 * A damaged block becomes a lost one, which queries show as a gap. So do the blocks of a damaged epoch or dictionary.
 * Damaged late names are deleted, for the renamer to find again. */
#pragma once

#include "daemon/store/database/store.h"

enum scrutiny {
	CHECK_SUMS,     /* which any flipped bit fails */
	CHECK_CONTENTS, /* also decodes everything, which takes several times as long */
};

struct repairs {
	bool found_damage;
	uint64_t lost_ns;        /* how much recorded time that has cost */
	bool may_have_lost_more; /* without the ends of the chain, blocks can have gone without a trace */
};

/* In one transaction, so a failure leaves the store as it was and `out` untouched. Otherwise it adds to `out`. */
int store_repair(struct sql *store, enum scrutiny scrutiny, struct repairs *out);
