/* batch: packs history into the batches that batch-format.h describes, and keeps the indexes of the epoch's
 * dictionaries. It runs in the loop, so its work comes in slices. */
#pragma once

#include "daemon/history/history.h"
#include "daemon/store/batch-format.h"
#include "daemon/store/code-dictionary.h"
#include "daemon/store/task-dictionary.h"

/* From the stacks of one segment of history to the epoch's. */
struct segment_stacks {
	struct stack_map map;
	uint64_t segment_number;
};

struct batcher {
	const struct event_list *events;
	uint64_t store_bytes_max;

	uint32_t epoch_number, n_batches, absent_events;
	uint64_t epoch_begin_at, dictionary_bytes, unpacked_bytes;
	struct code_writer code, earlier_code;
	struct task_writer tasks;
	uint32_t n_waiting_tasks; /* the next epoch would have them too, so they do not count towards its end */

	/* Of the last two segments that were packed. The next batch has mostly the same stacks. */
	struct segment_stacks recent[2];
	bool has_begun_batch;
};

/* It borrows the events. */
void batcher_init(struct batcher *batcher, const struct event_list *events, uint64_t store_bytes_max);

/* Frees all that it holds. The next batch refers to no earlier one. */
void batcher_start_over(struct batcher *batcher);

/* The times of the next batch from `from_at` on, whose end is not after its beginning if there is none. `until_at` is a
 * whole second, or the end of the run. */
struct batch_head batch_plan(const struct history *history, const struct event_list *events, uint64_t from_at,
			     uint64_t until_at, bool *ret_is_empty);

/* Does a slice of the slowest part of batcher_pack(), and returns whether more is left. A batch of new stacks from a
 * large machine would otherwise take longer than the rings last. */
bool batcher_work_ahead(struct batcher *batcher, const struct history *history, struct batch_head head);

int batcher_pack(struct batcher *batcher, const struct history *history, struct batch_head head, struct byte_vec *out);
