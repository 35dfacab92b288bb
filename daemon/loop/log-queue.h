/* log-queue: keeps a journal or a terminal that does not read from blocking the loop. A thread writes the log's lines,
 * those that find no room meanwhile are dropped, and the log says how many once it is read again. */
#pragma once

#include <stdint.h>

/* Puts the queue in front of the log's present sink. A forked child writes straight to stderr. */
int log_queue_start(void);

/* Before the process exits. It waits only briefly. */
void log_queue_flush(void);

uint64_t log_queue_count_dropped(void);
