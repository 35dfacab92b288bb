/* migrations: the versions of the store's format, each as the step from the one before.
 * A released step never changes. A new format is a new step, a new sample in tests/stores, and its rows in salvage.c.
 * Every step must change the schema, which is what tells a newer store from a flipped bit in the version number. */
#pragma once

#include "daemon/store/database/sql.h"

#define STORE_VERSION 2

struct migration {
	const char *schema;                 /* statements that change the tables, but no row */
	void (*convert)(struct sql *store); /* then fills in the rows; may be NULL */
};

/* Each takes a store from the version that is its index to the next. */
extern const struct migration migrations[STORE_VERSION];

/* Makes a store of version 1 look like today's to this connection, without writing to it. It is for as long as the
 * migration cannot be written. */
int migrate_in_memory(struct sql *store);
