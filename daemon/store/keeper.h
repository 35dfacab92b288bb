/* keeper: the store's one owner. It writes batches, does the upkeep, and sets a damaged store aside.
 * It runs in a process of its own, since any call may wait for the disk. After a failure the next call tries afresh. */
#pragma once

#include "daemon/store/upkeep.h"

/* What a call fails with while another daemon has the directory. */
#define STORE_IN_USE EWOULDBLOCK

struct keeper_settings {
	struct store_limits limits;
	struct run run;
};

/* Times are on the run's clock. */
struct keeper_report {
	int error;
	bool is_readable, has_late_names;
	bool is_complete; /* or else the rest may lack what is only in the log */
	uint64_t n_bytes;
	uint64_t oldest_at, oldest_wall_ns; /* 0 if it is empty */
	uint64_t run_until_at;              /* the end of what it has of this run, or 0 */
	uint64_t others_until_at;           /* likewise of other runs, if one went on after this began */
	char set_aside[NAME_MAX + 1];       /* the name of the last store that was */
};

struct keeper {
	const char *directory;
	struct keeper_settings settings;
	int lock_fd;
	struct sql store;
	uint64_t now_at;       /* the end of the last batch */
	int64_t wall_offset_s; /* of that */
	bool has_upkeep;
	struct keeper_report report;
};

void keeper_init(struct keeper *keeper, const char *directory, struct keeper_settings settings);
void keeper_done(struct keeper *keeper);

/* Each of these opens the store if need be, and updates the report, whose error it returns. */

int keeper_open(struct keeper *keeper);

/* A batch that is there already is skipped. -ESTALE if it does not follow on from what is there. */
int keeper_write(struct keeper *keeper, struct cursor batch);

/* One step, while `has_upkeep`. */
int keeper_tidy(struct keeper *keeper);

int keeper_verify(struct keeper *keeper);
