/* store: the history on disk, in one SQLite file: opening it, its versions, and reading its parts.
 * All of this blocks, so the loop never calls it. docs/store.md describes the format.
 * The store has one clock for all runs. It is each run's own, shifted by whole seconds so that no two overlap. */
#pragma once

#include "daemon/store/block.h"
#include "daemon/store/sql.h"

#define STORE_FILE_NAME "history.db"

/* History holds every user's command lines. */
#define STORE_DIRECTORY_MODE 0700

/* What opening fails with if a newer release has written the store. Nothing has touched it then. */
#define STORE_TOO_NEW EPROTONOSUPPORT

enum store_access {
	STORE_READ,
	STORE_AMEND,
	STORE_OWN, /* creates it, and migrates an older one */
};

/* -STORE_TOO_NEW or 0. Unlike opening, it creates no file. */
int store_check_release(const char *directory);

int store_open(struct sql *store, const char *directory, enum store_access access);

/* Each takes a store from the version that is its index to the next. For tests; store_open() applies the real ones. */
int store_migrate(struct sql *store, const char *const *migrations, int n_migrations);

/* Reads all of it. */
int store_verify(struct sql *store);

/* Renames the closed store's files, and gives the new name. */
int store_set_aside(const char *directory, char ret_name[NAME_MAX + 1]);

struct placing {
	int64_t shift_s;         /* to add to the run's clock for the store's */
	uint64_t earlier_end_ns; /* of the run before it, or 0 */
};

/* Where a run belongs if the wall clock, with that offset, is right about how long the pause before it was. */
struct placing store_place_run(struct sql *store, const struct run *run, int64_t wall_offset_s);

/* The shift that its blocks have, or will get. */
int64_t store_shift_of(struct sql *store, const struct run *run);

/* It is the last run, and has few blocks. */
void store_move_run(struct sql *store, const struct run *run, int64_t seconds);

struct stored_block {
	struct block_times times;
	int64_t epoch;
	uint32_t n_sleeps, tier;
	uint64_t n_samples;
};

/* For selecting a stored_block. */
#define BLOCK_FIELDS "begin_ns, end_ns, wall_offset_s, step_s, epoch, sleeps, tier, samples"

/* Of a block, given the oldest time that is kept on the store's clock as ?1 and on the wall's as ?2. The others are
 * hidden, since they are dropped only once the clock can be trusted. */
#define BLOCK_IS_KEPT "(end_ns > ?1 OR end_ns + wall_offset_s * 1000000000 > ?2)"

/* A row that makes no sense fails the store. */
struct stored_block store_block_of(struct sql *store, sqlite3_stmt *row);

/* For rows in the order of time. So does one that begins before the last has ended. */
struct stored_block store_next_block(struct sql *store, sqlite3_stmt *row, uint64_t *last_end_ns);

/* Valid until `buffer` is next used. */
struct cursor store_read_blob(struct sql *store, uint64_t begin_ns, enum block_blob kind, struct byte_vec *buffer);

void store_write_block(struct sql *store, const struct stored_block *block, const struct cursor blobs[N_BLOBS]);

/* Those that begin in the period. */
void store_delete_blocks(struct sql *store, uint64_t begin_ns, uint64_t end_ns);

enum dictionary {
	DICTIONARY_TASKS,
	DICTIONARY_CODE
};

void store_write_dictionaries(struct sql *store, int64_t epoch, int64_t batch, struct cursor tasks, struct cursor code);

/* Appends what the epoch's batches from `first_batch` on have added. */
int store_read_columns(struct sql *store, int64_t epoch, int64_t first_batch, enum dictionary kind,
		       struct columns *out);

int store_read_dictionary(struct sql *store, int64_t epoch, enum dictionary kind, struct segment *segment);
