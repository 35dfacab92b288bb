/* namesakes: finds the functions that would be shown under one name, without demangling every symbol.
 * The set holds only the owner's ids of the symbols. A zeroed one is empty. */
#pragma once

#include "common/vec.h"

struct namesakes {
	struct u64_vec entries; /* a digest of how the name begins, and then the id */
};

struct namesake_owner {
	const char *(*symbol_of)(const void *userdata, uint32_t id);
	const void *userdata;
};

static inline void namesakes_done(struct namesakes *namesakes)
{
	u64_vec_done(&namesakes->entries);
}

/* Rust's symbols look the same, but those of one name are copies of one generic function. */
bool symbol_is_cpp(const char *symbol);

/* An id has 31 bits. */
int namesakes_add(struct namesakes *namesakes, uint32_t id, const char *symbol);
int namesakes_finish(struct namesakes *namesakes);

/* Demangles the symbol, with as many of its parameters as tell it from its overloads. `ret_twins`, which may be NULL,
 * gains the ids that have this very symbol. The result is allocated, and NULL without memory. */
char *namesakes_show(struct namesakes *namesakes, struct namesake_owner owner, const char *symbol,
		     struct u32_vec *ret_twins);
