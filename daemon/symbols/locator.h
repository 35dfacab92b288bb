/* locator: answers JOB_LOCATE in a symbol worker. */
#pragma once

#include "daemon/files/debug-file.h"
#include "daemon/symbols/table-cache.h"

void locator_free_table(void *table);

/* Appends, for each address, a 32-bit count of levels. Each level, outermost first, is a function and a file as
 * answer-texts.h describes, and a 32-bit line. -ENOENT if the debug file, or the one that it shares, is missing. */
int locator_answer(struct table_cache *cache, const struct job *job, int fd, const struct debug_files *debug_files,
		   struct cursor addresses, struct byte_vec *out);
