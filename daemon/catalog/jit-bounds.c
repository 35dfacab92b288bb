/* The bounds on the memory for JITs' names. One user can take only half of it, and where several fill it, the one who
 * has most gives way. */

#include "daemon/catalog/catalog-private.h"

#define PROCESS_MIB 32
#define USER_MIB 64
#define ALL_MIB 128

/* A recording is one user's, and has no times by which to tell that a name can be put back. */
#define RECORDING_FACTOR 32

struct holding {
	size_t n_bytes;
	struct jit *largest;
};

DEFINE_HASH(holding_hash, uint32_t, struct holding);

static size_t bytes_of(const struct catalog *catalog, size_t n_mib)
{
	return n_mib * MIB * (catalog->is_recording ? RECORDING_FACTOR : 1);
}

void catalog_bound_jit(const struct catalog *catalog, struct jit *jit)
{
	size_t max_bytes = bytes_of(catalog, PROCESS_MIB);

	/* With room to spare, so that this is seldom needed. */
	if (jit_bytes(jit) > max_bytes)
		jit_shrink(jit, max_bytes - max_bytes / 8, "a process", max_bytes);
}

/* Of the user who has most. It has no JIT if there is none, or no memory to tell. */
static struct holding find_largest_holding(const struct catalog *catalog, size_t *ret_total)
{
	_cleanup_(holding_hash_done) struct holding_hash by_user = {};
	struct holding largest = {};

	*ret_total = 0;
	HASH_FOREACH(slot, &catalog->jits) {
		struct holding *holding = holding_hash_ensure(&by_user, jit_uid(slot->value));
		size_t n_bytes = jit_bytes(slot->value);

		if (!holding)
			return (struct holding){};
		if (!holding->largest || n_bytes > jit_bytes(holding->largest))
			holding->largest = slot->value;
		holding->n_bytes += n_bytes;
		if (holding->n_bytes > largest.n_bytes)
			largest = *holding;
		*ret_total += n_bytes;
	}
	return largest;
}

void catalog_bound_all_jits(const struct catalog *catalog)
{
	for (;;) {
		size_t total, before;
		struct holding holding = find_largest_holding(catalog, &total);

		if (!holding.largest)
			return;
		before = jit_bytes(holding.largest);
		if (holding.n_bytes > bytes_of(catalog, USER_MIB))
			jit_shrink(holding.largest, before - before / 8, "a user", bytes_of(catalog, USER_MIB));
		else if (total > bytes_of(catalog, ALL_MIB))
			jit_shrink(holding.largest, before - before / 8, "all users", bytes_of(catalog, ALL_MIB));
		if (jit_bytes(holding.largest) >= before)
			return;
	}
}
