/* batch-format: a few seconds of history, as the loop hands them to the writer. They are packed as they will be stored.
 * An epoch is a series of batches that share their dictionaries. It ends once those are large or old, which bounds the
 * loop's memory and what a query must read, and lets old history go without leaving anything behind. */
#pragma once

#include "daemon/store/block.h"

/* The set of the events that a block's tally of that kind is of. */
uint32_t tallied_events(const struct event_list *events, enum tally_kind kind);

/* After the block's blobs. */
enum batch_part {
	PART_TASKS = N_BLOBS,
	PART_CODE,
	PART_EARLIER_CODE, /* for the epoch before: names that have come since it ended */
	PART_EVENTS,       /* of struct stored_event; only in an epoch's first batch */
	PART_BUILDS,       /* of struct stored_build, each followed by its path */
	N_PARTS
};

/* The parts follow. */
struct batch_head {
	uint32_t epoch_number; /* in its run */
	uint32_t number;       /* in its epoch */
	struct block_times times;
	uint32_t n_sleeps, absent_events;
	bool ends_run;
	uint64_t n_samples;
	uint64_t sizes[N_PARTS];
};

struct stored_event {
	char name[EVENT_NAME_SIZE]; /* in a batch, empty for one that the epoch does not have */
	enum measure measure;
	uint64_t period; /* the weight of a nominal sample, or 0 if the mean must stand in */
};

struct stored_event stored_event_of(const struct event_list *events, size_t index);

/* A file whose names a debug file could improve. */
struct stored_build {
	struct debug_clues clues;
	bool has_symbols; /* from a debug file without DWARF */
};
