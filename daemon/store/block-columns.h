/* block-columns: the columns of a block's three blobs, which block-writer.c and block-reader.c agree on. */
#pragma once

#include "daemon/store/block.h"

/* BLOB_MEMBERS */
enum {
	COLUMN_TALLY,
	COLUMN_GROUP,
	COLUMN_TASK,
	COLUMN_MERGED,
	COLUMN_MEMBER_STEP,
	COLUMN_MEMBER_TOTAL,
	COLUMN_WAIT_TALLY,
};

/* BLOB_STACKS */
enum {
	COLUMN_STACK,
	COLUMN_STACK_SAMPLES,
	COLUMN_STACK_WEIGHT,
};

/* BLOB_ROWS */
enum {
	COLUMN_STEP,
	COLUMN_MEMBER,
	COLUMN_NEXT_MEMBER,
	COLUMN_CPU,
	COLUMN_SAMPLES,
	COLUMN_WEIGHT,
	COLUMN_REPEATS,
};

/* COLUMN_MERGED has a member's `merged` in so many low bits, and its `n_ancestors` above them. */
#define MERGED_BITS 2
