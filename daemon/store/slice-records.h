/* slice-records: the framing of a slice, which its writer and its reader agree on. Numbers are little-endian. */
#pragma once

#include "daemon/store/slice.h"

#define SLICE_VERSION 1

enum {
	SLICE_PART = 1,
	SLICE_BLOCK,
	SLICE_HEAD, /* JSON. It comes last, when all the events are known. */
};

/* The record's pieces follow. */
struct slice_frame {
	uint32_t kind;
	uint32_t sizes[1 + N_BLOBS];
	uint32_t sum; /* of all pieces so far */
};

struct part_record {
	int64_t run;
	char boot[BOOT_ID_SIZE];
};

enum {
	BLOCK_IS_LOST = 1 << 0,
	BLOCK_RUN_ENDS_CLEANLY = 1 << 1,
};

struct block_record {
	uint64_t begin_at, end_at;
	int64_t wall_offset_s, run;
	uint32_t step_s, part, events, n_sleeps;
	uint64_t flags;
};

static inline uint64_t slice_extend_sum(uint64_t sum, uint32_t kind, struct cursor piece)
{
	return XXH3_64bits_withSeed(piece.at, piece.left, sum + kind);
}
