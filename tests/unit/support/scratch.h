/* scratch: a directory for one test. It is in memory, so that no test waits for a disk. */
#pragma once

#include <ftw.h>
#include <limits.h>

#include "tests/unit/support/test.h"

static inline void scratch_make(char path[PATH_MAX])
{
	string_set(path, PATH_MAX, "/dev/shm/profd-test-XXXXXX");
	assert_non_null(mkdtemp(path));
}

static inline int scratch_remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
	return remove(path);
}

static inline void scratch_remove(const char *path)
{
	nftw(path, scratch_remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
