/* slice: a part of history in a file of its own, as "profctl export" writes it.
 * It has the store's dictionaries and blocks without the database, so that a query reads it as it reads the store.
 * Other programs' profiles are turned into one too. docs/store.md describes the format. */
#pragma once

#include "common/coverage.h"
#include "daemon/store/batch-format.h"
#include "daemon/store/code-dictionary.h"
#include "daemon/store/task-dictionary.h"

#define SLICE_MAGIC "PROFD\r\n\032"
#define SLICE_MAGIC_SIZE 8

struct slice_head {
	struct stored_event events[EVENTS_MAX]; /* blocks know them by these numbers */
	size_t n_events;
	char first_event[EVENT_NAME_SIZE]; /* that a question is about unless it names another */
	int64_t run;                       /* whose processes' serials are shown as they are */

	/* Of these, only what is not about a period counts: the host, the selection and the flags. */
	struct coverage coverage;
	bool has_dates;
	bool is_total; /* its samples have no times, nor their tasks true cgroups */
};

/* A pair of dictionaries. */
struct slice_part {
	int64_t run;
	char boot[BOOT_ID_SIZE];
	struct cursor tasks, code;
};

struct slice_block {
	struct block_times times;
	int64_t run;
	uint32_t part; /* from 1 */
	uint32_t events, n_sleeps;
	bool is_lost, run_ends_cleanly;
	struct cursor blobs[N_BLOBS];
};

DEFINE_VEC(slice_part_vec, struct slice_part);
DEFINE_VEC(slice_block_vec, struct slice_block);

/* Zeroed, it is empty. */
struct slice {
	struct slice_head head;
	struct slice_part_vec parts;
	struct slice_block_vec blocks; /* in order, and at least one */
};

void slice_done(struct slice *slice);

/* The bytes must outlive the slice. */
int slice_read(struct cursor bytes, struct slice *slice, struct complaint *why);

/* -ENOENT if there is none of that name. */
int slice_find_event(const struct slice_head *head, const char *name);

/* Returns the event's number, which is new unless one has its name. -E2BIG if there are too many. */
int slice_add_event(struct slice_head *head, const struct stored_event *event);

/* Zeroed apart from its first two members to begin with. Blocks refer to the stacks and tasks of `code` and `tasks`, up
 * to the next slice_writer_end_part(). */
struct slice_writer {
	int (*write)(void *userdata, const void *bytes, size_t size);
	void *userdata;

	struct code_writer code;
	struct task_writer tasks;
	uint32_t n_parts; /* that have ended */
	uint64_t sum;
	bool has_begun;
};

void slice_writer_done(struct slice_writer *writer);

/* Takes the times and the blobs from `counts`, which can then only be freed. Blocks may come in any order. */
int slice_writer_add_block(struct slice_writer *writer, struct slice_block block, struct block_writer *counts);

int slice_writer_end_part(struct slice_writer *writer, int64_t run, const char *boot);

/* After the end of the last part. */
int slice_writer_finish(struct slice_writer *writer, const struct slice_head *head);
