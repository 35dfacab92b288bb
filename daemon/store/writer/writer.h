/* writer: the store's one owner. It writes batches, does the upkeep, and repairs damage.
 * It runs in a process of its own, since any call may wait for the disk. After a failure the next call tries afresh.
 * A failure is never taken for damage: it only makes the writer examine the store, and what that finds is repaired. */
#pragma once

#include "daemon/store/writer/append.h"
#include "daemon/store/writer/directory.h"
#include "daemon/store/writer/repair.h"
#include "daemon/store/writer/upkeep.h"

struct writer {
	const char *directory;
	struct writer_settings settings;
	int lock_fd;
	struct sql store;
	uint64_t now_at;       /* the end of the last batch */
	int64_t wall_offset_s; /* of that */
	bool is_ready;         /* the store is open, migrated and within its limits */
	bool has_upkeep;
	uint64_t next_examination_ns; /* after one that has found nothing */
	struct writer_report report;
};

void writer_init(struct writer *writer, const char *directory, struct writer_settings settings);
void writer_done(struct writer *writer);

/* Each of these opens the store if need be, and updates the report, whose error it returns. */

int writer_open(struct writer *writer);

/* As store_append_batch(). */
int writer_write(struct writer *writer, struct cursor bytes);

/* One step, while `has_upkeep`. */
int writer_tidy(struct writer *writer);

/* Examines all of it. */
int writer_verify(struct writer *writer);
