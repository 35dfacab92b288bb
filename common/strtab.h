/* strtab: interned strings, numbered in order of arrival. Number 0 is the empty string, as in pprof.
 * A zeroed table is empty. Adding a string moves the others. */
#pragma once

#include "common/hash.h"
#include "common/vec.h"

struct strtab {
	struct byte_vec text;
	struct u32_vec offsets; /* of string 1 onwards */
	struct digest_hash ids;
};

int strtab_add(struct strtab *strtab, const char *string, uint32_t *ret_id);
void strtab_done(struct strtab *strtab);

static inline const char *strtab_get(const struct strtab *strtab, uint32_t id)
{
	return id == 0 ? "" : strtab->text.items + strtab->offsets.items[id - 1];
}

static inline size_t strtab_count(const struct strtab *strtab)
{
	return strtab->offsets.n + 1;
}
