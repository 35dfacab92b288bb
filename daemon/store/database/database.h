/* database: opens the store's SQLite file, tells its version from damage, and migrates it.
 * All of this blocks, so the loop never calls it. docs/store.md describes the format. */
#pragma once

#include "daemon/store/database/sql.h"

/* Most blocks take a few KiB, so larger pages would be half empty. */
#define STORE_PAGE_SIZE 1024

enum store_access {
	STORE_READ, /* in one transaction, until it is closed */
	STORE_AMEND,
	STORE_OWN, /* creates the file, and accepts an older version, which is then for store_migrate() */
};

/* -STORE_TOO_NEW or 0. Unlike opening, it creates no file. */
int store_check_release(const char *directory);

/* -ENODATA if it has no tables yet, or must be migrated before it is amended. The connection is closed after
 * a failure. */
int store_open(struct sql *store, const char *directory, enum store_access access);

/* A new file with today's empty tables, which is of no use unless it is finished. The caller closes the connection. */
int store_create_scratch(struct sql *store, const char *path);

/* Has SQLite check the structure of every page. */
int store_check_pages(struct sql *store);

/* The same for the tables where one page holds hours of history, which is quick however large the store is. */
int store_check_small_tables(struct sql *store);

/* Brings it to today's version in one transaction, so that a failure or a kill leaves it as it was. */
int store_migrate(struct sql *store);
