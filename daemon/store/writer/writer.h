/* writer: the store's one owner. It writes batches, does the upkeep, and repairs damage.
 * It runs in a process of its own, since any call may wait for the disk. After a failure the next call tries afresh.
 * A failure is never taken for damage: it only makes the writer examine the store, and what that finds is repaired. */
#pragma once

#include "daemon/store/writer/append.h"
#include "daemon/store/writer/directory.h"
#include "daemon/store/writer/repair.h"
#include "daemon/store/writer/upkeep.h"

struct writer_settings {
	struct store_limits limits;
	struct run run;
};

/* Times are on the run's clock. */
struct writer_report {
	int error;
	char refusal[128];   /* the reason, if the error is -SQL_REFUSED */
	bool awaits_salvage; /* the error is why a damaged store could not be replaced */
	bool is_readable, has_late_names;
	bool is_complete; /* or else the rest may lack what is only in the log */
	uint64_t n_bytes;
	uint64_t oldest_at, oldest_wall_ns; /* 0 if it is empty */
	uint64_t run_until_at;              /* the end of what it has of this run, or 0 */
	uint64_t others_until_at;           /* likewise of other runs, if one went on after this began */
	uint64_t n_repairs, lost_ns;        /* by this writer, and the recorded time that the last one found lost */
	bool may_have_lost_more;            /* than it could measure */
	char set_aside[NAME_MAX + 1];       /* the name of the last store that was */
	char exposed[NAME_MAX + 1];         /* a copy of a store that could not be made private */
};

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
