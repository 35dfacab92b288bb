/* function-texts: the names and files of the functions that the reader has met in one process. Equal texts are one
 * function, wherever they were read, and a function never changes. A zeroed table is empty. */
#pragma once

#include "common/hash.h"
#include "daemon/runtime/interpreter-kind.h"

#define NO_FUNCTION UINT32_MAX

struct named_function {
	uint64_t key;           /* a digest of the texts, which is the same in every reader */
	uint32_t start, size;   /* in `texts`: the name and the file, each with its '\0' */
	uint32_t answer, index; /* the last answer that has had it, and where */
};

DEFINE_VEC(named_function_vec, struct named_function);

struct function_texts {
	struct named_function_vec functions;
	struct index_hash ids; /* by key, plus one */
	struct byte_vec texts;
	uint32_t n_answers;
};

/* Returns its index, or NO_FUNCTION without memory. */
uint32_t function_texts_add(struct function_texts *table, const char *name, const char *file);

size_t function_texts_bytes(const struct function_texts *table);
void function_texts_done(struct function_texts *table);
