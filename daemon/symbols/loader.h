/* loader: a symbol worker's answer to JOB_LOAD: a file's layout and unwind tables, or rules for addresses in it. */
#pragma once

#include "common/cursor.h"
#include "daemon/roles/protocol.h"
#include "daemon/symbols/table-cache.h"

void loader_free_table(void *table);

/* `ret_tables_fd` is set only for a job without addresses. */
int loader_answer(struct table_cache *cache, const struct job *job, int fd, struct cursor addresses,
		  struct byte_vec *out, int *ret_tables_fd);
