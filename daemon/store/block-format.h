/* What block-writer.c and block-reader.c agree on. */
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
};

static inline uint32_t block_count_steps(const struct block_times *times)
{
	return block_step_of(times, times->end_at - 1) + 1;
}
