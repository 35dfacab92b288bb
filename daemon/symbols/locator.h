/* locator: answers JOB_LOCATE in a symbol worker. */
#pragma once

#include "daemon/files/debug-file.h"
#include "daemon/symbols/table-cache.h"

void locator_free_table(void *table);

/* Appends what JOB_LOCATE says. */
int locator_answer(struct table_cache *cache, const struct job *job, int fd, const struct debug_files *debug_files,
		   struct cursor addresses, struct byte_vec *out);
