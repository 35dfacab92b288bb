/* block: the stored counts of a period, by step of time, task, stack and CPU.
 * A block has three blobs: who ran, the totals of each stack, and the rows behind those totals. Most questions about a
 * long period need only the first two. Tasks and stacks are ids in the dictionaries of the block's epoch. This module
 * only encodes and decodes, so any process may use it. docs/store.md describes the format. */
#pragma once

#include "common/cpuset.h"
#include "common/wait-reason.h"
#include "daemon/history/segment.h"
#include "daemon/history/timebase.h"
#include "daemon/store/columns.h"

#define BLOCK_STEPS_MAX 4096

/* A step is the block's unit of time. Steps lie on the wall clock's grid, so the first and the last may be short. */
struct block_times {
	uint64_t begin_at, end_at;
	int64_t wall_offset_s;
	uint32_t step_s;
};

/* The same times on a clock that is so many seconds ahead. */
static inline struct block_times block_times_shifted(struct block_times times, int64_t seconds)
{
	times.begin_at = shifted(times.begin_at, seconds);
	times.end_at = shifted(times.end_at, seconds);
	times.wall_offset_s -= seconds;
	return times;
}

/* The latest time, up to `at`, at which the wall clock showed a multiple of `cell_s`. */
static inline uint64_t grid_floor(uint64_t at, int64_t wall_offset_s, uint64_t cell_s)
{
	return at - shifted(at, wall_offset_s) % (cell_s * NS_PER_S);
}

static inline uint32_t block_step_of(const struct block_times *times, uint64_t at)
{
	uint64_t grid_begin_at = grid_floor(times->begin_at, times->wall_offset_s, times->step_s);

	return (uint32_t)((at - grid_begin_at) / (times->step_s * NS_PER_S));
}

static inline uint32_t block_count_steps(const struct block_times *times)
{
	return block_step_of(times, times->end_at - 1) + 1;
}

/* Where the step begins, and so where the one before it ends. It is never outside the block. */
static inline uint64_t block_step_begin(const struct block_times *times, uint32_t step)
{
	uint64_t grid_begin_at = grid_floor(times->begin_at, times->wall_offset_s, times->step_s);
	uint64_t at;

	if (__builtin_mul_overflow(times->step_s * NS_PER_S, step, &at) ||
	    __builtin_add_overflow(at, grid_begin_at, &at))
		return times->end_at;
	return MIN(MAX(at, times->begin_at), times->end_at);
}

/* A member of a block is a task under one event, and for waits under one reason. */
struct member_key {
	uint16_t event, wait_reason;
	uint32_t program, task; /* as in struct written_task */
	uint16_t merged;        /* MERGED_THREADS and MERGED_PROCESSES: the task stands for others too */
	uint16_t n_ancestors;   /* the furthest ones, which merged processes have in common */
};

struct member {
	struct member_key key;
	uint64_t samples, weight;
	uint32_t first_step, last_step;
	uint16_t last_cpu; /* of the last row that was written or read */
	bool is_left_out;  /* by whoever reads the block */
};

/* The members of one event, reason and program. Stacks are totalled by group. */
struct member_group {
	uint32_t first, n_members;
	uint64_t n_stacks;
	uint64_t period; /* the weight of every sample, or 0 if they differ */
};

struct block_row {
	uint32_t member; /* an index */
	uint32_t stack;
	uint16_t step, cpu;
	uint64_t samples, weight;
	uint16_t n_repeats; /* so many further steps have the same. Only a wait's row has any. */
};

/* The samples of the counters, and the visits of threads that wait, are tallied apart. */
enum tally_kind {
	TALLY_SAMPLES,
	TALLY_WAITS,
	N_TALLY_KINDS
};

struct step_tallies {
	struct tally of[N_TALLY_KINDS];
};

struct step_range {
	uint32_t first, last;
};

enum block_blob {
	BLOB_MEMBERS,
	BLOB_STACKS,
	BLOB_ROWS,
	N_BLOBS
};

DEFINE_VEC(member_vec, struct member);
DEFINE_VEC(member_group_vec, struct member_group);
DEFINE_VEC(tally_vec, struct step_tallies);
DEFINE_HASH(member_hash, struct member_key, uint32_t);

/* A row that waits to be written. VEC_SORT_BY_KEY() goes by the first word, so the two keys take turns there. */
struct pending_row {
	uint64_t sort_key, other_key;
	uint32_t samples, n_repeats;
	uint64_t weight;
};

DEFINE_VEC(pending_row_vec, struct pending_row);

struct block_writer {
	struct block_times times;
	struct tally_vec tallies; /* by step */
	struct member_vec members;
	struct member_hash member_ids; /* indexes plus one */
	struct pending_row_vec rows;
	struct u32_vec last_rows; /* by member: the one that was last added, plus one */
};

void block_writer_init(struct block_writer *writer, struct block_times times);
void block_writer_done(struct block_writer *writer);

/* All three may come in any order, and what is equal is added up. */
int block_writer_add_tally(struct block_writer *writer, uint32_t step, enum tally_kind kind, const struct tally *tally);
int block_writer_add_member(struct block_writer *writer, struct member_key key, uint32_t *ret_index);
int block_writer_add_row(struct block_writer *writer, const struct block_row *row);

/* Appends to each blob, after which the writer can only be freed. -EBADMSG if a member has no rows, which only a
 * damaged block that was copied can cause. */
int block_writer_pack(struct block_writer *writer, struct byte_vec blobs[N_BLOBS]);

/* The rows that a visit is about, among those of the members that are not left out. */
struct row_choice {
	struct step_range steps;
	const struct cpuset *cpus;                                                        /* NULL for all */
	bool (*has_stack)(const void *userdata, uint32_t stack, enum wait_reason reason); /* NULL for all */
	const void *userdata;
};

/* A zeroed reader has no block open. It can open one block after another, and reuses its memory. */
struct block_reader {
	struct block_times times;
	struct tally_vec tallies; /* by step */
	struct member_vec members;
	struct member_group_vec groups;
	struct byte_vec unpacked[N_BLOBS];
	struct row_choice choice; /* all, after an opening */
	bool has_left_out_unknown_cpus;
};

void block_reader_done(struct block_reader *reader);

/* Reads the tallies, groups and members. -EBADMSG if the blob is damaged, or has a task id above `n_tasks`. */
int block_reader_open(struct block_reader *reader, struct block_times times, struct cursor members, size_t n_tasks);

#define TOTALS_AT_ONCE 256

struct stack_total {
	uint32_t stack;
	uint64_t samples, weight;
};

/* A failure ends the visit. Totals come many at a time, all of the group that begins with that member. */
typedef int (*row_visitor)(void *userdata, const struct block_row *row);
typedef int (*totals_visitor)(void *userdata, uint32_t member, const struct stack_total *totals, size_t n);

/* A block may be visited once for each opening, in one of three ways. Each fails with -EBADMSG if a blob is damaged, or
 * has a stack id above `n_stacks`. */

/* The visitor gets every row of the choice, cut to its steps. Afterwards the members' totals and steps are of the
 * choice too. */
int block_reader_visit_rows(struct block_reader *reader, struct cursor stacks, struct cursor rows, size_t n_stacks,
			    row_visitor visit, void *userdata);

/* The visitor gets each stack's total in each group, whatever the choice. */
int block_reader_visit_totals(struct block_reader *reader, struct cursor stacks, size_t n_stacks, totals_visitor visit,
			      void *userdata);

/* The visitor gets such totals of only the choice, which the members' become too. */
int block_reader_visit_part(struct block_reader *reader, struct cursor stacks, struct cursor rows, size_t n_stacks,
			    totals_visitor visit, void *userdata);
