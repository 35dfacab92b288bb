#include "daemon/store/block-format.h"

void block_reader_done(struct block_reader *reader)
{
	tally_vec_done(&reader->tallies);
	member_vec_done(&reader->members);
	member_group_vec_done(&reader->groups);
	ARRAY_FOREACH(columns, reader->columns)
		columns_done(columns);
}

/* The streams keep their memory from block to block. */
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

static void read_group(struct block_reader *reader, struct column_reader *in, size_t n_tasks)
{
	struct member member = { .key.event = column_read_below(in, COLUMN_GROUP, EVENTS_MAX) };
	struct member_group group = { .first = (uint32_t)reader->members.n };

	member.key.program = (uint32_t)column_read(in, COLUMN_GROUP);
	group.period = column_read(in, COLUMN_GROUP);
	group.n_stacks = column_read(in, COLUMN_GROUP);
	group.n_members = column_read_below(in, COLUMN_GROUP, n_tasks) + 1;
	for (uint32_t i = 0; i < group.n_members && in->error == 0; i++) {
		uint64_t merged = column_read(in, COLUMN_MERGED);

		member.key.task = column_check(in, member.key.task + column_read(in, COLUMN_TASK) - 1, n_tasks) + 1;
		member.key.merged = merged & 3;
		member.key.n_ancestors = (uint16_t)(merged >> 2);
		member.first_step = column_read_below(in, COLUMN_MEMBER_STEP, reader->tallies.n);
		member.last_step =
			column_check(in, member.first_step + column_read(in, COLUMN_MEMBER_STEP), reader->tallies.n);
		member.samples = column_read(in, COLUMN_MEMBER_TOTAL);
		member.weight = group.period ? member.samples * group.period : column_read(in, COLUMN_MEMBER_TOTAL);
		column_reader_note(in, member_vec_push(&reader->members, member));
	}
	column_reader_note(in, member_group_vec_push(&reader->groups, group));
}

int block_reader_open(struct block_reader *reader, struct block_times times, struct cursor members, size_t n_tasks)
{
	struct column_reader in = unpack(reader, BLOB_MEMBERS, members);

	reader->times = times;
	reader->tallies.n = reader->members.n = reader->groups.n = 0;
	if (tally_vec_extend_to(&reader->tallies, block_count_steps(&times)) < 0)
		return -ENOMEM;
	VEC_FOREACH(tally, &reader->tallies) {
		tally->taken = column_read(&in, COLUMN_TALLY);
		tally->lost = column_read(&in, COLUMN_TALLY);
		tally->throttled = column_read(&in, COLUMN_TALLY);
	}
	/* These are the counts of a block with other steps. */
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
	block_visitor take;
	void *userdata;
};

/* `left` is what remains of the stack's total, and `row` is the last row of it, or has no samples. */
static inline __attribute__((always_inline)) void read_row(struct visit *visit, const struct member_group *group,
							   struct block_row *left, struct block_row *row)
{
	struct column_reader *in = &visit->rows;
	size_t n_steps = visit->reader->tallies.n;
	uint64_t later = n_steps > 1 ? column_read(in, COLUMN_STEP) : 0;
	bool is_next = row->samples > 0 && later == 0;

	row->step = (uint16_t)column_check(in, row->step + later, n_steps);
	if (group->n_members > 1)
		row->member = group->first + column_check(in,
							  (is_next ? row->member - group->first : 0) +
								  column_read(in, COLUMN_MEMBER + is_next),
							  group->n_members);
	row->samples = left->samples > 1 ? column_read_below(in, COLUMN_SAMPLES, left->samples) + UINT64_C(1) : 1;
	left->samples -= row->samples;
	row->weight = group->period       ? row->samples * group->period
		      : left->samples > 0 ? column_read(in, COLUMN_WEIGHT)
					  : left->weight;
	left->weight -= row->weight;
}

static int take_total(struct visit *visit, const struct member_group *group, struct block_row total)
{
	return visit->take(visit->userdata, &total);
}

static int take_rows(struct visit *visit, const struct member_group *group, struct block_row left)
{
	struct block_row row = { .member = group->first, .stack = left.stack };
	int r = 0;

	while (left.samples > 0 && r == 0) {
		read_row(visit, group, &left, &row);
		row.cpu = visit->reader->members.items[row.member].last_cpu ^=
			(uint16_t)column_read(&visit->rows, COLUMN_CPU);
		r = visit->rows.error ?: visit->take(visit->userdata, &row);
	}
	return r;
}

static int take_part(struct visit *visit, const struct member_group *group, struct block_row left)
{
	struct block_row row = { .member = group->first, .stack = left.stack }, sum = row;

	while (left.samples > 0 && visit->rows.error == 0) {
		read_row(visit, group, &left, &row);
		if (row.step < visit->steps.first || row.step > visit->steps.last)
			continue;
		visit->reader->members.items[row.member].samples += row.samples;
		visit->reader->members.items[row.member].weight += row.weight;
		sum.samples += row.samples;
		sum.weight += row.weight;
	}
	return visit->rows.error ?: sum.samples > 0 ? take_total(visit, group, sum) : 0;
}

static int visit_stacks(struct visit *visit, struct cursor stacks, struct cursor rows, size_t n_stacks,
			int (*take_stack)(struct visit *, const struct member_group *, struct block_row))
{
	struct column_reader *in = &visit->totals;
	int r;

	visit->totals = unpack(visit->reader, BLOB_STACKS, stacks);
	visit->rows = unpack(visit->reader, BLOB_ROWS, rows);
	r = in->error ?: visit->rows.error;
	VEC_FOREACH(group, &visit->reader->groups) {
		struct block_row total = { .member = group->first };

		for (uint64_t i = 0; i < group->n_stacks && r == 0; i++) {
			total.stack = column_check(in, total.stack + column_read(in, COLUMN_STACK), n_stacks) + 1;
			total.samples = column_read_below(in, COLUMN_STACK_SAMPLES, UINT32_MAX) + 1;
			total.weight =
				group->period ? total.samples * group->period : column_read(in, COLUMN_STACK_WEIGHT);
			r = in->error ?: take_stack(visit, group, total);
		}
	}
	return r;
}

int block_reader_visit_rows(struct block_reader *reader, struct cursor stacks, struct cursor rows, size_t n_stacks,
			    block_visitor visit, void *userdata)
{
	return visit_stacks(&(struct visit){ reader, .take = visit, .userdata = userdata }, stacks, rows, n_stacks,
			    take_rows);
}

int block_reader_visit_totals(struct block_reader *reader, struct cursor stacks, size_t n_stacks, block_visitor visit,
			      void *userdata)
{
	return visit_stacks(&(struct visit){ reader, .take = visit, .userdata = userdata }, stacks, (struct cursor){},
			    n_stacks, take_total);
}

int block_reader_visit_part(struct block_reader *reader, struct cursor stacks, struct cursor rows,
			    struct step_range steps, size_t n_stacks, block_visitor visit, void *userdata)
{
	VEC_FOREACH(member, &reader->members) {
		member->samples = member->weight = 0;
		member->first_step = MAX(member->first_step, steps.first);
		member->last_step = MIN(member->last_step, steps.last);
	}
	return visit_stacks(&(struct visit){ reader, .steps = steps, .take = visit, .userdata = userdata }, stacks,
			    rows, n_stacks, take_part);
}
