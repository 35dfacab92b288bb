/* state: what the loop tells the writer about the store, and what it hears back and passes on to queries. */
#pragma once

#include <limits.h>

#include "daemon/history/timebase.h"

#define STORE_FILE_NAME "history.db"

/* How the writer and the renamer learn where the store is. */
#define STORE_DIRECTORY_VARIABLE "PROFD_STATE_DIRECTORY"

/* History holds every user's command lines. */
#define STORE_DIRECTORY_MODE 0700

/* The store's own errors, which no system call fails with. */
#define STORE_TOO_NEW EPROTONOSUPPORT /* a newer release has written it, and nothing has touched it */
#define STORE_IN_USE EUSERS           /* another daemon has the directory */
#define STORE_OUT_OF_STEP ECHRNG      /* a batch does not follow on from what the store has */
#define SQL_REFUSED EPROTO            /* a statement breaks a constraint, or does not fit the tables */

struct store_limits {
	uint64_t bytes, age_ns;
};

/* The store's clock has only time that is known to have passed, so no wall clock can make anything old. */
static inline bool has_age(uint64_t ns, uint64_t age_ns, uint64_t now_ns)
{
	return ns <= now_ns && now_ns - ns >= age_ns;
}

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

/* What the loop knows of the store. */
struct archive_state {
	const char *directory;
	struct store_limits limits;
	struct writer_report report;
	bool has_reported;
	uint64_t n_renamings; /* that have stored names */
	uint64_t stored_until_at;
	char problem[256]; /* why nothing is being written, or "" */
};
