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

int store_open(struct sql *store, const char *directory, enum store_access access);

/* Each takes a store from the version that is its index to the next. For tests; store_open() applies the real ones. */
int store_migrate(struct sql *store, const char *const *migrations, int n_migrations);

/* Reads all of it. */
int store_verify(struct sql *store);

/* Renames the closed store's files, and gives the new name. */
int store_set_aside(const char *directory, char ret_name[NAME_MAX + 1]);

/* The seconds to add to the run's clock for the store's. */
int64_t store_shift_of(struct sql *store, const struct run *run);

struct stored_block {
	struct block_times times;
	int64_t epoch;
	uint32_t n_sleeps, tier;
	uint64_t n_samples;
};

/* For selecting a stored_block. */
#define BLOCK_FIELDS "begin_ns, end_ns, wall_offset_s, step_s, epoch, sleeps, tier, samples"
#define N_BLOCK_FIELDS 8

/* A row that makes no sense fails the store. */
struct stored_block store_block_of(struct sql *store, sqlite3_stmt *row);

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
