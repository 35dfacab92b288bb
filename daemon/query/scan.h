/* scan: goes through the samples of a period that its filter selects, in memory and in the store alike.
 * They come in parts, each with a segment that has their tasks and stacks: one from memory, or an
 * epoch's dictionaries. */
#pragma once

#include "daemon/query/period.h"

struct scan;

struct scan_count {
	uint64_t begin_at, end_at; /* the samples lie somewhere in here */
	int64_t wall_offset_s;
	uint64_t samples, weight;
};

/* Each sample is counted once by its task and once by its stack. A task is an index in the part's segment, which may
 * gain more; its stacks are there by the time that the first is counted. */
struct scan_visitor {
	/* Both may be NULL. The segment of a stored part, and its images, are gone after its end. */
	void (*begin_part)(void *userdata, const struct segment *segment, bool is_stored);
	int (*end_part)(void *userdata);
	int (*count_task)(void *userdata, struct scan *scan, uint32_t task, const struct scan_count *count);
	/* NULL if stacks are of no interest. */
	int (*count_stack)(void *userdata, struct scan *scan, uint32_t task, uint32_t stack, uint64_t samples,
			   uint64_t weight);
	/* False if it will do that a block's tasks are counted over all its time, and its stacks under any one task of
	 * their program, which is far quicker. It is told about how many samples there are. */
	bool (*needs_rows)(void *userdata, const struct span *span, uint64_t n_samples);
	void *userdata;
	bool needs_steps; /* a row that repeats is counted for each step by itself */
};

/* Also notes what is merged or damaged in the period's spans and coverage. `ret_tally` is of the whole period, whatever
 * the filter. */
int scan_period(struct period *period, const struct scan_visitor *visitor, struct tally *ret_tally);

const struct task *scan_task(const struct scan *scan, uint32_t task);

/* Tells the task's process from all others, and is the same across restarts of the daemon. 0 if it is not known. */
uint64_t scan_process_serial(struct scan *scan, uint32_t task);
