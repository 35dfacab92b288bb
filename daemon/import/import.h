/* import: a saved profile of any kind but perf.data -> a slice, which a query can read. */
#pragma once

#include "daemon/store/slice.h"

/* Of a file, and also once it is unpacked. */
#define IMPORT_SIZE_MAX (256 * MIB)

/* Zeroed to begin with. */
struct import {
	struct byte_vec bytes; /* of the slice, unless the file is one */
	struct slice slice;
};

void import_done(struct import *import);

/* It goes by the bytes, which must outlive the import. */
int import_read(struct import *import, struct cursor bytes, struct complaint *why);
