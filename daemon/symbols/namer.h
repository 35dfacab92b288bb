/* namer: answers JOB_NAME in a symbol worker. */
#pragma once

#include "daemon/symbols/elf/symtab.h"
#include "daemon/symbols/table-cache.h"

void namer_free_table(void *table);

/* Appends a struct name_summary. Then, for each address, its 32-bit distance from its function's start, and its name as
 * answer-texts.h describes. */
int namer_answer(struct table_cache *cache, const struct job *job, int fd, const struct debug_files *debug_files,
		 struct cursor addresses, struct byte_vec *out);
