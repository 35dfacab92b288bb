/* The reading half of block.h. A blob is untrusted: every id and step is checked before it is handed on. */

#include "daemon/store/block-columns.h"

void block_reader_done(struct block_reader *reader)
{
	tally_vec_done(&reader->tallies);
	member_vec_done(&reader->members);
	member_group_vec_done(&reader->groups);
	ARRAY_FOREACH(buffer, reader->unpacked)
		byte_vec_done(buffer);
}

/* `member` has its group's key, with the task of the member before, which its own is a difference from. */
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
	for (uint32_t i = 0, task = 0; i < group.n_members && in->error == 0; i++) {
		column_reader_note(in, member_vec_push(&reader->members, member));
		if (in->error < 0)
			return;
		VEC_LAST(&reader->members).key.task = task;
		read_member(in, &group, n_tasks, reader->tallies.n, &VEC_LAST(&reader->members));
		task = VEC_LAST(&reader->members).key.task;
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
	struct column_reader in = column_reader_unpack(members, &reader->unpacked[BLOB_MEMBERS]);
	bool has_waits;

	reader->times = times;
	reader->choice = (struct row_choice){ .steps.last = BLOCK_STEPS_MAX };
	reader->has_left_out_unknown_cpus = false;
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

/* The rest is the inner loop of long queries, and is written to let the compiler keep its state in registers. */

struct visit {
	struct block_reader *reader;
	struct column_reader totals, rows;
	size_t n_stacks;
	row_visitor take_row; /* or NULL, and then the next is not */
	totals_visitor take_totals;
	void *userdata;
	bool needs_rows;
};

/* Reads the next totals of a group. `last_stack` is the one before them, or 0. */
static void read_totals(struct visit *visit, const struct member_group *group, uint32_t last_stack,
			struct stack_total *ret, size_t n)
{
	struct column_reader *in = &visit->totals;
	struct column_run stacks = column_run_begin(in, COLUMN_STACK);
	struct column_run samples = column_run_begin(in, COLUMN_STACK_SAMPLES);
	uint64_t period = group->period, n_stacks = visit->n_stacks;

	for (size_t i = 0; i < n; i++) {
		uint64_t n_samples = column_check(in, column_run_read(in, &samples), UINT32_MAX) + UINT64_C(1);

		last_stack = column_check(in, last_stack + column_run_read(in, &stacks), n_stacks) + 1;
		ret[i] = (struct stack_total){ last_stack, n_samples, n_samples * period };
	}
	column_run_end(in, stacks);
	column_run_end(in, samples);
	for (size_t i = 0; period == 0 && i < n; i++)
		ret[i].weight = column_read(in, COLUMN_STACK_WEIGHT);
}

/* For a row of a chosen member, stack and CPU. */
static inline __attribute__((always_inline)) int take_row(struct visit *visit, struct block_row row,
							  struct stack_total *sum)
{
	const struct row_choice *choice = &visit->reader->choice;
	struct member *member = &visit->reader->members.items[row.member];
	uint32_t first = MAX(row.step, choice->steps.first);
	uint32_t last = MIN((uint32_t)row.step + row.n_repeats, choice->steps.last);

	if (first > last)
		return 0;
	member->first_step = MIN(member->first_step, first);
	member->last_step = MAX(member->last_step, last);
	member->samples += row.samples * (last - first + 1);
	member->weight += row.weight * (last - first + 1);
	if (visit->take_row)
		return visit->take_row(visit->userdata,
				       &(struct block_row){ row.member, row.stack, (uint16_t)first, row.cpu,
							    row.samples, row.weight, (uint16_t)(last - first) });
	sum->samples += row.samples * (last - first + 1);
	sum->weight += row.weight * (last - first + 1);
	return 0;
}

/* A group's rows lack what can have only one value. */
struct row_shape {
	bool has_steps, has_members, has_repeats, has_weights;
	bool needs_cpus; /* of all rows, since each is a difference from its member's last */
	bool has_chosen_stack;
};

/* Goes through the rows behind a stack's total, and leaves in it what is chosen of them. */
static inline __attribute__((always_inline)) int read_rows(struct visit *visit, const struct member_group *group,
							   struct row_shape shape, struct stack_total *total)
{
	struct block_reader *reader = visit->reader;
	struct column_reader *in = &visit->rows;
	struct member *members = reader->members.items + group->first;
	struct column_run steps = column_run_begin(in, COLUMN_STEP), cpus = column_run_begin(in, COLUMN_CPU);
	struct column_run counts = column_run_begin(in, COLUMN_SAMPLES);
	struct column_run firsts = column_run_begin(in, COLUMN_MEMBER),
			  nexts = column_run_begin(in, COLUMN_NEXT_MEMBER);
	uint64_t n_left = TAKE(total->samples, 0), weight_left = TAKE(total->weight, 0);
	const struct cpuset *chosen_cpus = reader->choice.cpus;
	uint32_t step = 0, index = 0;
	int r;

	for (unsigned has_previous = false; n_left > 0 && in->error == 0; has_previous = true) {
		uint64_t n_later = shape.has_steps ? column_run_read(in, &steps) : 0, samples = 1, weight;
		unsigned is_same_step = has_previous & (n_later == 0);
		uint32_t n_repeats = 0;
		uint16_t cpu = CPU_UNKNOWN;

		step = column_check(in, step + n_later, reader->tallies.n);
		if (shape.has_members)
			index = column_check(
				in, (index & -is_same_step) + column_run_read_either(in, &firsts, &nexts, is_same_step),
				group->n_members);
		if (shape.needs_cpus)
			cpu = members[index].last_cpu ^= (uint16_t)column_run_read(in, &cpus);
		if (n_left > 1)
			samples += column_check(in, column_run_read(in, &counts), n_left);
		n_left -= samples;
		if (shape.has_repeats && n_left > 0)
			n_repeats = column_read_below(in, COLUMN_REPEATS,
						      MIN(reader->tallies.n - step, n_left / samples + 1));
		n_left -= samples * n_repeats;

		weight = samples * group->period;
		if (shape.has_weights)
			weight = n_left > 0 || n_repeats > 0 ? column_read(in, COLUMN_WEIGHT) : weight_left;
		weight_left -= weight * (n_repeats + 1);

		if (members[index].is_left_out)
			continue;
		if (shape.needs_cpus && chosen_cpus && !cpuset_has(chosen_cpus, cpu)) {
			if (cpu == CPU_UNKNOWN && step <= reader->choice.steps.last &&
			    step + n_repeats >= reader->choice.steps.first)
				reader->has_left_out_unknown_cpus = true;
			continue;
		}
		if (!shape.has_chosen_stack)
			continue;
		r = in->error
			    ?: take_row(visit,
					(struct block_row){ group->first + index, total->stack, (uint16_t)step, cpu,
							    samples, weight, (uint16_t)n_repeats },
					total);
		if (r < 0)
			return r;
	}
	column_run_end(in, steps);
	column_run_end(in, cpus);
	column_run_end(in, counts);
	column_run_end(in, firsts);
	column_run_end(in, nexts);
	return in->error;
}

/* The loop is compiled three more times for the rows of a busy server. */
static __attribute__((noinline)) int read_usual_rows(struct visit *visit, const struct member_group *group,
						     struct row_shape shape, struct stack_total *total)
{
#define USUAL(...) ((struct row_shape){ .has_steps = true, .has_members = true, __VA_ARGS__ })
	if (shape.needs_cpus)
		return read_rows(visit, group, USUAL(.needs_cpus = true, .has_chosen_stack = shape.has_chosen_stack),
				 total);
	if (shape.has_chosen_stack)
		return read_rows(visit, group, USUAL(.has_chosen_stack = true), total);
	return read_rows(visit, group, USUAL(), total);
#undef USUAL
}

/* Returns how many have any samples left. */
static int keep_chosen(struct visit *visit, const struct member_group *group, struct stack_total *totals, size_t n)
{
	const struct row_choice *choice = &visit->reader->choice;
	enum wait_reason reason = visit->reader->members.items[group->first].key.wait_reason;
	struct row_shape shape = {
		.has_steps = visit->reader->tallies.n > 1,
		.has_members = group->n_members > 1,
		.has_repeats = reason != WAIT_NONE,
		.has_weights = group->period == 0,
		.needs_cpus = visit->take_row || choice->cpus,
	};
	bool is_usual = shape.has_steps && shape.has_members && !shape.has_repeats && !shape.has_weights;
	int n_kept = 0;

	for (size_t i = 0; i < n; i++) {
		int r;

		shape.has_chosen_stack =
			!choice->has_stack || choice->has_stack(choice->userdata, totals[i].stack, reason);
		r = is_usual ? read_usual_rows(visit, group, shape, &totals[i])
			     : read_rows(visit, group, shape, &totals[i]);
		if (r < 0)
			return r;
		totals[n_kept] = totals[i];
		n_kept += totals[i].samples > 0;
	}
	return n_kept;
}

static int visit_group(struct visit *visit, const struct member_group *group)
{
	struct stack_total totals[TOTALS_AT_ONCE];
	uint32_t last_stack = 0;

	for (uint64_t n_left = group->n_stacks; n_left > 0;) {
		size_t n = MIN(n_left, ARRAY_SIZE(totals));
		int r;

		read_totals(visit, group, last_stack, totals, n);
		if (visit->totals.error < 0)
			return visit->totals.error;
		last_stack = totals[n - 1].stack;
		n_left -= n;
		r = visit->needs_rows ? keep_chosen(visit, group, totals, n) : (int)n;
		if (r > 0)
			r = visit->take_totals(visit->userdata, group->first, totals, (size_t)r);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Both blobs pass their checksums before the visitor gets anything, so that it can leave a damaged block out whole. */
static int visit_groups(struct visit visit, struct cursor stacks, struct cursor rows)
{
	visit.totals = column_reader_unpack(stacks, &visit.reader->unpacked[BLOB_STACKS]);
	if (visit.totals.error < 0)
		return visit.totals.error;
	visit.rows = column_reader_unpack(rows, &visit.reader->unpacked[BLOB_ROWS]);
	if (visit.rows.error < 0)
		return visit.rows.error;

	VEC_FOREACH(group, &visit.reader->groups) {
		int r = visit_group(&visit, group);

		if (r < 0)
			return r;
	}
	return 0;
}

static void clear_members(struct block_reader *reader)
{
	VEC_FOREACH(member, &reader->members) {
		member->samples = member->weight = 0;
		member->first_step = UINT32_MAX;
		member->last_step = 0;
	}
}

int block_reader_visit_rows(struct block_reader *reader, struct cursor stacks, struct cursor rows, size_t n_stacks,
			    row_visitor visit, void *userdata)
{
	struct visit state = {
		.reader = reader, .n_stacks = n_stacks, .take_row = visit, .userdata = userdata, .needs_rows = true
	};

	clear_members(reader);
	return visit_groups(state, stacks, rows);
}

int block_reader_visit_totals(struct block_reader *reader, struct cursor stacks, size_t n_stacks, totals_visitor visit,
			      void *userdata)
{
	struct visit state = { .reader = reader, .n_stacks = n_stacks, .take_totals = visit, .userdata = userdata };

	return visit_groups(state, stacks, (struct cursor){});
}

int block_reader_visit_part(struct block_reader *reader, struct cursor stacks, struct cursor rows, size_t n_stacks,
			    totals_visitor visit, void *userdata)
{
	struct visit state = {
		.reader = reader, .n_stacks = n_stacks, .take_totals = visit, .userdata = userdata, .needs_rows = true
	};

	clear_members(reader);
	return visit_groups(state, stacks, rows);
}
