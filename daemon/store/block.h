/* block: the stored counts of a period, by step of time, task, stack and CPU.
 * It has three blobs, and most questions about a long period need only the first two: who ran, the totals of each
 * stack, and the rows behind those totals. docs/store.md describes the format. */
#pragma once

#include "daemon/history/segment.h"
#include "daemon/history/timebase.h"
#include "daemon/store/columns.h"

#define BLOCK_STEPS_MAX 4096

/* Steps lie on the wall clock's grid, so the first and the last may be short. */
struct block_times {
	uint64_t begin_at, end_at;
	int64_t wall_offset_s;
	uint32_t step_s;
};

/* The same times on a clock that is so many seconds ahead. */
static inline struct block_times block_times_shifted(struct block_times times, int64_t seconds)
{
	return (struct block_times){ shifted(times.begin_at, seconds), shifted(times.end_at, seconds),
				     times.wall_offset_s - seconds, times.step_s };
}

/* The start of the cell of a grid on the wall clock. */
static inline uint64_t grid_floor(uint64_t at, int64_t wall_offset_s, uint64_t cell_s)
{
	return at - shifted(at, wall_offset_s) % (cell_s * NS_PER_S);
}

static inline uint32_t block_step_of(const struct block_times *times, uint64_t at)
{
	return (uint32_t)((at - grid_floor(times->begin_at, times->wall_offset_s, times->step_s)) /
			  (times->step_s * NS_PER_S));
}

/* Also where the step before it ends. */
static inline uint64_t block_step_begin(const struct block_times *times, uint32_t step)
{
	uint64_t at =
		grid_floor(times->begin_at, times->wall_offset_s, times->step_s) + NS_PER_S * step * times->step_s;

	return MIN(MAX(at, times->begin_at), times->end_at);
}

/* A task under one event. */
struct member_key {
	uint32_t event, program, task;
	uint16_t merged;      /* MERGED_THREADS and MERGED_PROCESSES: the task stands for others too */
	uint16_t n_ancestors; /* the furthest ones, which merged processes have in common */
};

struct member {
	struct member_key key;
	uint64_t samples, weight;
	uint32_t first_step, last_step;
	uint16_t last_cpu;
};

/* The members of one event and program. */
struct member_group {
	uint32_t first, n_members;
	uint64_t n_stacks;
	uint64_t period; /* the weight of every sample, or 0 if they differ */
};

struct block_row {
	uint32_t member, stack;
	uint16_t step, cpu;
	uint64_t samples, weight;
};

enum block_blob {
	BLOB_MEMBERS,
	BLOB_STACKS,
	BLOB_ROWS,
	N_BLOBS
};

DEFINE_VEC(member_vec, struct member);
DEFINE_VEC(member_group_vec, struct member_group);
DEFINE_VEC(tally_vec, struct tally);
DEFINE_HASH(member_hash, struct member_key, uint32_t);

/* The first word is what the rows are being sorted by. */
struct pending_row {
	uint64_t order, other;
	uint64_t samples, weight;
};

DEFINE_VEC(pending_row_vec, struct pending_row);

/* Zeroed apart from its times to begin with. */
struct block_writer {
	struct block_times times;
	struct tally_vec tallies; /* by step */
	struct member_vec members;
	struct member_hash member_ids; /* plus one */
	struct pending_row_vec rows;
};

void block_writer_done(struct block_writer *writer);

int block_writer_add_tally(struct block_writer *writer, uint32_t step, const struct tally *tally);
int block_writer_add_member(struct block_writer *writer, struct member_key key, uint32_t *ret_index);
int block_writer_add_row(struct block_writer *writer, const struct block_row *row);

/* Uses up the rows. -EBADMSG if a member has none, which only a damaged block that was copied can cause. */
int block_writer_pack(struct block_writer *writer, struct byte_vec blobs[N_BLOBS]);

/* Zeroed to begin with, and can go on to one block after another. */
struct block_reader {
	struct block_times times;
	struct tally_vec tallies; /* by step */
	struct member_vec members;
	struct member_group_vec groups;
	struct columns columns[N_BLOBS];
};

void block_reader_done(struct block_reader *reader);

/* These fail with -EBADMSG if the block is damaged. Task ids go up to `n_tasks`, and stack ids to `n_stacks`. */
int block_reader_open(struct block_reader *reader, struct block_times times, struct cursor members, size_t n_tasks);

typedef int (*block_visitor)(void *userdata, const struct block_row *row);

/* One of these for each opening. */

int block_reader_visit_rows(struct block_reader *reader, struct cursor stacks, struct cursor rows, size_t n_stacks,
			    block_visitor visit, void *userdata);

/* The visitor gets each stack's total, as a row of its group's first member. */
int block_reader_visit_totals(struct block_reader *reader, struct cursor stacks, size_t n_stacks, block_visitor visit,
			      void *userdata);

struct step_range {
	uint32_t first, last;
};

/* The same for only these steps. The members' totals are then of those too. */
int block_reader_visit_part(struct block_reader *reader, struct cursor stacks, struct cursor rows,
			    struct step_range steps, size_t n_stacks, block_visitor visit, void *userdata);
