/* answer-texts: writes the strings of a worker's answer, in the form that protocol.h describes. */
#pragma once

#include "common/hash.h"
#include "common/vec.h"

/* `indexes` is empty when an answer begins. A string is known by its address, which must stay the same for the whole
 * answer. NULL is the empty one. */
int answer_put_text(struct index_hash *indexes, const char *text, struct byte_vec *out);

/* For a text that must be made first. If the answer has the one for this key already, the first refers to it and
 * returns 1. If it returns 0, the second must follow, and frees the text. NULL is a lack of memory there. */
int answer_put_known(struct index_hash *indexes, const void *key, struct byte_vec *out);
int answer_put_made(char *text, struct byte_vec *out);

static inline int answer_put_u32(uint32_t value, struct byte_vec *out)
{
	return byte_vec_append(out, (const char *)&value, sizeof(value));
}
