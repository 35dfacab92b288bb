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
	while (column_has_more(&in, COLUMN_GROUP))
		read_group(reader, &in, n_tasks);
	return in.error;
}

static int visit_rows(struct block_reader *reader, struct column_reader *in, const struct member_group *group,
		      struct block_row left, block_visitor visit, void *userdata)
{
	struct block_row row = { .stack = left.stack };
	uint32_t index = 0;
	int r = 0;

	while (left.samples > 0 && r == 0) {
		uint64_t n_steps = reader->tallies.n > 1 ? column_read(in, COLUMN_STEP) : 0;

		row.step = (uint16_t)column_check(in, row.step + n_steps, reader->tallies.n);
		if (group->n_members > 1)
			index = column_check(in,
					     row.samples > 0 && n_steps == 0
						     ? index + column_read(in, COLUMN_NEXT_MEMBER)
						     : column_read(in, COLUMN_MEMBER),
					     group->n_members);
		row.member = group->first + index;
		row.cpu = reader->members.items[row.member].last_cpu ^= (uint16_t)column_read(in, COLUMN_CPU);
		row.samples = left.samples > 1 ? column_read_below(in, COLUMN_SAMPLES, left.samples) + UINT64_C(1) : 1;
		left.samples -= row.samples;
		row.weight = group->period      ? row.samples * group->period
			     : left.samples > 0 ? column_read(in, COLUMN_WEIGHT)
						: left.weight;
		left.weight -= row.weight;
		r = in->error ?: visit(userdata, &row);
	}
	return r;
}

int block_reader_visit(struct block_reader *reader, struct cursor stacks, const struct cursor *rows, size_t n_stacks,
		       block_visitor visit, void *userdata)
{
	struct column_reader totals = unpack(reader, BLOB_STACKS, stacks);
	struct column_reader details = unpack(reader, BLOB_ROWS, rows ? *rows : (struct cursor){});
	int r = totals.error ?: details.error;

	VEC_FOREACH(group, &reader->groups) {
		struct block_row total = { .member = group->first };

		for (uint64_t i = 0; i < group->n_stacks && r == 0; i++) {
			total.stack =
				column_check(&totals, total.stack + column_read(&totals, COLUMN_STACK), n_stacks) + 1;
			total.samples = column_read(&totals, COLUMN_STACK_SAMPLES) + 1;
			total.weight = group->period ? total.samples * group->period
						     : column_read(&totals, COLUMN_STACK_WEIGHT);
			r = totals.error
				    ?: rows ? visit_rows(reader, &details, group, total, visit, userdata)
					    : visit(userdata, &total);
		}
	}
	return r;
}
