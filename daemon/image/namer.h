/* namer: answers JOB_NAME in the symbol worker, from a cache of the symbol tables it has read lately.
 * A zeroed namer is empty. */
#pragma once

#include "daemon/image/symtab.h"

struct cached_symtab {
	struct digest image_key;
	uint64_t used_ns;
	struct symtab symtab;
};

DEFINE_VEC(cached_symtab_vec, struct cached_symtab);

struct namer {
	struct cached_symtab_vec cache; /* least recently used first */
};

void namer_done(struct namer *namer);

/* Appends two 32-bit numbers for each address: its distance from its function's start, and the index of its name. A
 * name follows its index the first time. */
int namer_answer(struct namer *namer, const struct job *job, int fd, const struct debug_files *debug_files,
		 struct cursor addresses, struct byte_vec *out);

/* Drops what has not been used for a while, and says whether anything is left to drop later. */
bool namer_expire(struct namer *namer, uint64_t now_ns);

/* -ESTALE if the file has been written to since the opener checked it. */
int job_check_file(const struct job *job, int fd);
