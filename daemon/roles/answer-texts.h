/* answer-texts: how a worker's answer carries strings: as a 32-bit index, followed by the string the first time.
 * Both ends start zeroed. */
#pragma once

#include "daemon/code/image.h"

/* A string is known by its address, which must stay the same for the whole answer. NULL is the empty one. */
int answer_put_text(struct index_hash *indexes, const char *text, struct byte_vec *out);

/* The same, demangled. */
int answer_put_symbol(struct index_hash *indexes, const char *symbol, struct byte_vec *out);

static inline int answer_put_u32(uint32_t value, struct byte_vec *out)
{
	return byte_vec_append(out, (const char *)&value, sizeof(value));
}

/* Returns the id in the image's texts. A bad index fails the cursor. */
uint32_t answer_take_text(struct u32_vec *ids, struct cursor *answer, struct image *image);
