/* The reading half of block.h. A blob is untrusted: every id and step is checked before it is handed on. */

#include "common/wait-reason.h"
#include "daemon/store/block-columns.h"

void block_reader_done(struct block_reader *reader)
{
	tally_vec_done(&reader->tallies);
	member_vec_done(&reader->members);
	member_group_vec_done(&reader->groups);
	ARRAY_FOREACH(columns, reader->columns)
		columns_done(columns);
}

/* The result has the error if the blob is damaged. The streams keep their memory from block to block. */
static struct column_reader unpack(struct block_reader *reader, enum block_blob kind, struct cursor blob)
{
	struct columns *columns = &reader->columns[kind];
	struct column_reader in;
	int r;

	ARRAY_FOREACH(stream, columns->streams)
		stream->n = 0;
	r = columns_unpack(blob, columns);
	in = column_reader_over(columns);
	in.error = r;
	return in;
}

/* `member` comes in as the group's previous one, whose task the next is a difference from. */
static void read_member(struct column_reader *in, const struct member_group *group, size_t n_tasks, size_t n_steps,
			struct member *member)
{
	uint64_t task = member->key.task + column_read(in, COLUMN_TASK);
	uint64_t merged = column_read(in, COLUMN_MERGED);
	uint64_t last_step;

	member->key.task = column_check(in, task - 1, n_tasks) + 1;
	member->key.merged = merged & ((1U << MERGED_BITS) - 1);
	member->key.n_ancestors = (uint16_t)(merged >> MERGED_BITS);

	member->first_step = column_read_below(in, COLUMN_MEMBER_STEP, n_steps);
	last_step = member->first_step + column_read(in, COLUMN_MEMBER_STEP);
	member->last_step = column_check(in, last_step, n_steps);

	member->samples = column_read(in, COLUMN_MEMBER_TOTAL);
	if (group->period != 0)
		member->weight = member->samples * group->period;
	else
		member->weight = column_read(in, COLUMN_MEMBER_TOTAL);
}

static void read_group(struct block_reader *reader, struct column_reader *in, size_t n_tasks)
{
	struct member_group group = { .first = (uint32_t)reader->members.n };
	uint32_t kind = column_read_below(in, COLUMN_GROUP, (uint64_t)EVENTS_MAX * N_WAIT_REASONS);
	struct member member = { .key = { .event = kind % EVENTS_MAX, .wait_reason = (uint16_t)(kind / EVENTS_MAX) } };

	member.key.program = (uint32_t)column_read(in, COLUMN_GROUP);
	group.period = column_read(in, COLUMN_GROUP);
	group.n_stacks = column_read(in, COLUMN_GROUP);
	group.n_members = column_read_below(in, COLUMN_GROUP, n_tasks) + 1;
	for (uint32_t i = 0; i < group.n_members && in->error == 0; i++) {
		read_member(in, &group, n_tasks, reader->tallies.n, &member);
		column_reader_note(in, member_vec_push(&reader->members, member));
	}
	column_reader_note(in, member_group_vec_push(&reader->groups, group));
}

static struct tally read_tally(struct column_reader *in, unsigned column)
{
	struct tally tally;

	tally.taken = column_read(in, column);
	tally.lost = column_read(in, column);
	tally.throttled = column_read(in, column);
	return tally;
}

int block_reader_open(struct block_reader *reader, struct block_times times, struct cursor members, size_t n_tasks)
{
	struct column_reader in = unpack(reader, BLOB_MEMBERS, members);
	bool has_waits;

	reader->times = times;
	reader->tallies.n = 0;
	reader->members.n = 0;
	reader->groups.n = 0;
	if (tally_vec_extend_to(&reader->tallies, block_count_steps(&times)) < 0)
		return -ENOMEM;
	has_waits = column_has_more(&in, COLUMN_WAIT_TALLY);
	VEC_FOREACH(step, &reader->tallies) {
		step->of[TALLY_SAMPLES] = read_tally(&in, COLUMN_TALLY);
		if (has_waits)
			step->of[TALLY_WAITS] = read_tally(&in, COLUMN_WAIT_TALLY);
	}
	/* Tallies that are left over mean that the blob is of a block with other steps. */
	if (column_has_more(&in, COLUMN_TALLY))
		return -EBADMSG;
	while (column_has_more(&in, COLUMN_GROUP))
		read_group(reader, &in, n_tasks);
	return in.error;
}

struct visit {
	struct block_reader *reader;
	struct column_reader totals, rows;
	struct step_range steps;
	bool has_repeats; /* in the group that is being read */
	block_visitor take;
	void *userdata;
};

/* Reads the next row of a stack, but for its CPU. `row` comes in as the stack's previous row, or without samples if
 * there is none. `left` is what the stack's total still has, and is reduced. This is the inner loop of long queries. */
static inline __attribute__((always_inline)) void read_row(struct visit *visit, const struct member_group *group,
							   struct block_row *left, struct block_row *row)
{
	struct column_reader *in = &visit->rows;
	size_t n_steps = visit->reader->tallies.n;
	uint64_t n_steps_later = n_steps > 1 ? column_read(in, COLUMN_STEP) : 0;

	row->step = (uint16_t)column_check(in, row->step + n_steps_later, n_steps);
	if (group->n_members > 1) {
		bool is_same_step = row->samples > 0 && n_steps_later == 0;
		uint64_t base = is_same_step ? row->member - group->first : 0;
		uint64_t index = base + column_read(in, is_same_step ? COLUMN_NEXT_MEMBER : COLUMN_MEMBER);

		row->member = group->first + column_check(in, index, group->n_members);
	}

	row->samples = 1;
	if (left->samples > 1)
		row->samples += column_read_below(in, COLUMN_SAMPLES, left->samples);
	left->samples -= row->samples;
	row->n_repeats = 0;
	if (visit->has_repeats && left->samples > 0) {
		row->n_repeats = (uint16_t)column_read_below(
			in, COLUMN_REPEATS, MIN(n_steps - row->step, left->samples / row->samples + 1));
		left->samples -= row->samples * row->n_repeats;
	}

	if (group->period != 0)
		row->weight = row->samples * group->period;
	else if (left->samples > 0 || row->n_repeats > 0)
		row->weight = column_read(in, COLUMN_WEIGHT);
	else
		row->weight = left->weight;
	left->weight -= row->weight * (row->n_repeats + 1U);
}

/* What a way of visiting does with the total of one stack in one group. */
typedef int (*stack_handler)(struct visit *visit, const struct member_group *group, struct block_row total);

static int take_total(struct visit *visit, const struct member_group *group, struct block_row total)
{
	return visit->take(visit->userdata, &total);
}

static int take_rows(struct visit *visit, const struct member_group *group, struct block_row left)
{
	struct block_row row = { .member = group->first, .stack = left.stack };

	while (left.samples > 0) {
		struct member *member;
		int r;

		read_row(visit, group, &left, &row);
		member = &visit->reader->members.items[row.member];
		member->last_cpu ^= (uint16_t)column_read(&visit->rows, COLUMN_CPU);
		row.cpu = member->last_cpu;
		if (visit->rows.error < 0)
			return visit->rows.error;
		r = visit->take(visit->userdata, &row);
		if (r < 0)
			return r;
	}
	return 0;
}

static int take_part(struct visit *visit, const struct member_group *group, struct block_row left)
{
	struct block_row row = { .member = group->first, .stack = left.stack };
	struct block_row sum = row;

	while (left.samples > 0) {
		struct member *member;
		struct block_row part;

		read_row(visit, group, &left, &row);
		if (visit->rows.error < 0)
			return visit->rows.error;
		part = block_row_clip(row, visit->steps);
		part.samples *= part.n_repeats + 1U;
		part.weight *= part.n_repeats + 1U;
		member = &visit->reader->members.items[row.member];
		member->samples += part.samples;
		member->weight += part.weight;
		sum.samples += part.samples;
		sum.weight += part.weight;
	}
	if (sum.samples == 0)
		return 0;
	return visit->take(visit->userdata, &sum);
}

static int visit_group(struct visit *visit, const struct member_group *group, size_t n_stacks, stack_handler handle)
{
	struct block_row total = { .member = group->first };
	struct column_reader *in = &visit->totals;

	visit->has_repeats = visit->reader->members.items[group->first].key.wait_reason != WAIT_NONE;
	for (uint64_t i = 0; i < group->n_stacks; i++) {
		uint64_t index = total.stack + column_read(in, COLUMN_STACK);
		int r;

		total.stack = column_check(in, index, n_stacks) + 1;
		total.samples = column_read_below(in, COLUMN_STACK_SAMPLES, UINT32_MAX) + 1;
		if (group->period != 0)
			total.weight = total.samples * group->period;
		else
			total.weight = column_read(in, COLUMN_STACK_WEIGHT);
		if (in->error < 0)
			return in->error;
		r = handle(visit, group, total);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Both blobs pass their checksums before the visitor gets anything, so that it can leave a damaged block out whole. */
static int visit_stacks(struct visit *visit, struct cursor stacks, struct cursor rows, size_t n_stacks,
			stack_handler handle)
{
	visit->totals = unpack(visit->reader, BLOB_STACKS, stacks);
	if (visit->totals.error < 0)
		return visit->totals.error;
	visit->rows = unpack(visit->reader, BLOB_ROWS, rows);
	if (visit->rows.error < 0)
		return visit->rows.error;

	VEC_FOREACH(group, &visit->reader->groups) {
		int r = visit_group(visit, group, n_stacks, handle);

		if (r < 0)
			return r;
	}
	return 0;
}

int block_reader_visit_rows(struct block_reader *reader, struct cursor stacks, struct cursor rows, size_t n_stacks,
			    block_visitor visit, void *userdata)
{
	struct visit state = { .reader = reader, .take = visit, .userdata = userdata };

	return visit_stacks(&state, stacks, rows, n_stacks, take_rows);
}

int block_reader_visit_totals(struct block_reader *reader, struct cursor stacks, size_t n_stacks, block_visitor visit,
			      void *userdata)
{
	struct visit state = { .reader = reader, .take = visit, .userdata = userdata };

	return visit_stacks(&state, stacks, (struct cursor){}, n_stacks, take_total);
}

int block_reader_visit_part(struct block_reader *reader, struct cursor stacks, struct cursor rows,
			    struct step_range steps, size_t n_stacks, block_visitor visit, void *userdata)
{
	struct visit state = { .reader = reader, .steps = steps, .take = visit, .userdata = userdata };

	VEC_FOREACH(member, &reader->members) {
		member->samples = 0;
		member->weight = 0;
		member->first_step = MAX(member->first_step, steps.first);
		member->last_step = MIN(member->last_step, steps.last);
	}
	return visit_stacks(&state, stacks, rows, n_stacks, take_part);
}
