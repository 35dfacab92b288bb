/* salvage: replaces a store whose SQLite pages are damaged by a new one with every row that can still be read.
 * The damaged files are only read, and are renamed once the new one is complete. So a failure or a kill before that
 * leaves them as they were, and after it salvage_finish() does the rest. The caller has the store closed. */
#pragma once

#include "daemon/store/writer/repair.h"

/* Builds the new store beside the old, and adds what was lost to `out`. -ENOSPC at once if there is no room for it. */
int salvage_build(const char *directory, int directory_fd, struct repairs *out);

/* If a new store is complete, this sets the old one aside, puts the new one in its place, gives the old one's name and
 * returns 1. Otherwise it deletes any that is half built, and returns 0. */
int salvage_finish(int directory_fd, char ret_name[NAME_MAX + 1]);
