/* batch: a few seconds of history, packed as they will be stored. The loop makes it, and the writer writes it.
 * An epoch is a series of batches that share their dictionaries. It ends once those are large or old, which bounds the
 * loop's memory and what a query must read, and lets old history go without leaving anything behind. */
#pragma once

#include "daemon/history/history.h"
#include "daemon/store/block.h"
#include "daemon/store/code-dictionary.h"
#include "daemon/store/task-dictionary.h"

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
	bool is_clock;
	uint64_t period; /* the weight of a nominal sample, or 0 if the mean must stand in */
};

struct stored_event stored_event_of(const struct event_list *events, size_t index);

/* A file whose names a debug file could improve. */
struct stored_build {
	struct debug_clues clues;
	bool has_symbols; /* from a debug file without DWARF */
};

/* Zeroed apart from its first two members to begin with. */
struct batcher {
	const struct event_list *events;
	uint64_t store_bytes_max;

	uint32_t epoch_number, n_batches, absent_events;
	uint64_t epoch_begin_at, dictionary_bytes, unpacked_bytes;
	struct code_writer code, earlier_code;
	struct task_writer tasks;

	/* From the last two segments that were packed to the epoch's stacks. The next batch has mostly the same ones.
	 */
	struct {
		struct stack_map stacks;
		uint64_t segment_number;
	} maps[2];
	bool has_begun_batch;
};

/* Frees all that it holds. The next batch refers to no earlier one. */
void batcher_start_over(struct batcher *batcher);

/* The times of the next batch from `from_at` on, whose end is not after its beginning if there is none. `until_at` is a
 * whole second, or the end of the run. */
struct batch_head batch_plan(const struct history *history, uint64_t from_at, uint64_t until_at, bool *ret_is_empty);

/* Does a slice of the slowest part of batcher_pack(), and returns whether more is left. A batch of new stacks from a
 * large machine would otherwise take longer than the rings last. */
bool batcher_work_ahead(struct batcher *batcher, const struct history *history, struct batch_head head);

int batcher_pack(struct batcher *batcher, const struct history *history, struct batch_head head, struct byte_vec *out);
