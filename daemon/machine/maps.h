/* maps: the executable mappings of an address space, through time.
 * The kernel reports no unmapping, so a map ends only when a later one lands on it. Ended maps are kept until no unread
 * sample can need them. A forked child shares its parent's set until either changes it, so calls that change a set take
 * the owner's pointer to it. NULL is the empty set. */
#pragma once

#include "daemon/catalog/catalog.h"

struct map {
	uint64_t start, end, file_offset;
	uint64_t begin_ns, end_ns;
	struct mapping *mapping;
};

DEFINE_VEC(map_vec, struct map);

struct maps {
	unsigned n_refs;
	struct map_vec live;  /* by address; they never overlap */
	struct map_vec ended; /* in the order in which they ended */
};

struct maps *maps_share(struct maps *maps);
void maps_unref(struct maps *maps);

/* Ends whatever `map` overlaps, at its begin_ns. Both take a reference to the mapping of their own. */
int maps_add(struct maps **owner, struct map map);

/* Adds only those parts of `map` that nothing covers. */
int maps_fill(struct maps **owner, struct map map);

const struct map *maps_find(const struct maps *maps, uint64_t address, uint64_t time_ns);

/* Drops maps that ended before `horizon_ns`, and says whether any ended ones are left. */
bool maps_expire(struct maps *maps, uint64_t horizon_ns);
