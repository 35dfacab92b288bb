/* The writing half of block.h. Rows are written by group, then by stack, and then by cell, which is a step, a member
 * and a CPU. In that order most numbers are small differences from the row before. */

#include "common/sort.h"
#include "daemon/store/block-columns.h"

void block_writer_init(struct block_writer *writer, struct block_times times)
{
	assert(times.begin_at < times.end_at && times.step_s > 0);

	*writer = (struct block_writer){ .times = times };
}

void block_writer_done(struct block_writer *writer)
{
	tally_vec_done(&writer->tallies);
	member_vec_done(&writer->members);
	member_hash_done(&writer->member_ids);
	pending_row_vec_done(&writer->rows);
	u32_vec_done(&writer->last_rows);
}

int block_writer_add_tally(struct block_writer *writer, uint32_t step, enum tally_kind kind, const struct tally *tally)
{
	if (tally_vec_extend_to(&writer->tallies, step + 1) < 0)
		return -ENOMEM;
	tally_add(&writer->tallies.items[step].of[kind], tally);
	return 0;
}

int block_writer_add_member(struct block_writer *writer, struct member_key key, uint32_t *ret_index)
{
	uint32_t *id = member_hash_ensure(&writer->member_ids, key);

	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		if (member_vec_push(&writer->members, (struct member){ .key = key, .first_step = UINT32_MAX }) < 0)
			return -ENOMEM;
		*id = (uint32_t)writer->members.n;
	}
	*ret_index = *id - 1;
	return 0;
}

/* A cell as one number, which sorts by step, member and CPU. */
static uint64_t cell_key(const struct block_row *row)
{
	return (uint64_t)row->step << 48 | (uint64_t)row->member << 16 | row->cpu;
}

/* The reverse of cell_key(). The result has no stack. */
static struct block_row row_in_cell(const struct pending_row *pending, uint64_t cell)
{
	return (struct block_row){
		.step = (uint16_t)(cell >> 48),
		.member = (uint32_t)(cell >> 16),
		.cpu = (uint16_t)cell,
		.samples = pending->samples,
		.weight = pending->weight,
		.n_repeats = (uint16_t)pending->n_repeats,
	};
}

/* A member's rows come in the order of time, so one that only goes on with the last is added to that. */
static int add_wait_row(struct block_writer *writer, const struct block_row *row, struct pending_row pending)
{
	struct pending_row *last;
	uint32_t *last_id;

	if (u32_vec_extend_to(&writer->last_rows, row->member + 1) < 0)
		return -ENOMEM;
	last_id = &writer->last_rows.items[row->member];
	last = *last_id != 0 ? &writer->rows.items[*last_id - 1] : NULL;
	if (last && last->other_key == row->stack && last->samples == row->samples && last->weight == row->weight) {
		struct block_row next = row_in_cell(last, last->sort_key);

		next.step += next.n_repeats + 1;
		if (cell_key(&next) == pending.sort_key) {
			last->n_repeats += row->n_repeats + 1U;
			return 0;
		}
	}
	if (pending_row_vec_push(&writer->rows, pending) < 0)
		return -ENOMEM;
	*last_id = (uint32_t)writer->rows.n;
	return 0;
}

int block_writer_add_row(struct block_writer *writer, const struct block_row *row)
{
	struct pending_row pending = { cell_key(row), row->stack, (uint32_t)row->samples, row->n_repeats, row->weight };
	uint64_t n_steps = row->n_repeats + 1U;
	struct member *member;

	assert(row->member < writer->members.n);

	member = &writer->members.items[row->member];
	member->samples += n_steps * row->samples;
	member->weight += n_steps * row->weight;
	member->first_step = MIN(member->first_step, row->step);
	member->last_step = MAX(member->last_step, (uint32_t)row->step + row->n_repeats);
	if (member->key.wait_reason != 0)
		return add_wait_row(writer, row, pending);
	assert(row->n_repeats == 0);
	return pending_row_vec_push(&writer->rows, pending);
}

static int compare_members(const void *left, const void *right)
{
	const struct member_key *a = left, *b = right;

	if (a->event != b->event)
		return CMP(a->event, b->event);
	if (a->wait_reason != b->wait_reason)
		return CMP(a->wait_reason, b->wait_reason);
	if (a->program != b->program)
		return CMP(a->program, b->program);
	return CMP(a->task, b->task);
}

static bool are_of_one_group(const struct member *a, const struct member *b)
{
	return a->key.event == b->key.event && a->key.wait_reason == b->key.wait_reason &&
	       a->key.program == b->key.program;
}

/* Sorts the members, and gives the group of each. A group's period is only a guess as yet. */
static int group_members(struct block_writer *writer, struct member_group_vec *groups, struct u32_vec *group_of)
{
	struct member_vec *members = &writer->members;

	member_vec_sort(members, compare_members);
	for (uint32_t i = 0; i < members->n; i++) {
		const struct member *member = &members->items[i];

		if (member->samples == 0)
			return -EBADMSG;
		if (i == 0 || !are_of_one_group(member - 1, member)) {
			struct member_group group = { .first = i, .period = member->weight / member->samples };

			if (member_group_vec_push(groups, group) < 0)
				return -ENOMEM;
		}
		VEC_LAST(groups).n_members++;
		if (u32_vec_push(group_of, (uint32_t)groups->n - 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Gives each row its member's index after the sorting, and adds the group to its stack. A group loses its period if a
 * row does not fit it. */
static int renumber_rows(struct block_writer *writer, struct member_group_vec *groups, const struct u32_vec *group_of)
{
	_cleanup_(u32_vec_done) struct u32_vec sorted_index = {};

	if (u32_vec_extend_to(&sorted_index, writer->members.n) < 0)
		return -ENOMEM;
	for (uint32_t i = 0; i < writer->members.n; i++) {
		const uint32_t *id = member_hash_get(&writer->member_ids, writer->members.items[i].key);

		assert(id);
		sorted_index.items[*id - 1] = i;
	}
	VEC_FOREACH(pending, &writer->rows) {
		struct block_row row = row_in_cell(pending, pending->sort_key);
		uint32_t stack = (uint32_t)pending->other_key, group;

		row.member = sorted_index.items[row.member];
		group = group_of->items[row.member];
		if (row.weight != row.samples * groups->items[group].period)
			groups->items[group].period = 0;
		pending->sort_key = cell_key(&row);
		pending->other_key = pair_key(group, stack);
	}
	return 0;
}

/* The sort is stable, so sorting by cell and then by group and stack orders the rows by all three. Afterwards
 * `sort_key` is the group and the stack, and `other_key` is the cell. */
static int sort_rows(struct pending_row_vec *rows)
{
	if (VEC_SORT_BY_KEY(rows) < 0)
		return -ENOMEM;
	VEC_FOREACH(row, rows) {
		uint64_t cell = row->sort_key;

		row->sort_key = row->other_key;
		row->other_key = cell;
	}
	return VEC_SORT_BY_KEY(rows);
}

static uint32_t group_of_sorted(const struct pending_row *row)
{
	return (uint32_t)(row->sort_key >> 32);
}

/* Adds up the sorted rows that are equal, and counts each group's stacks. */
static void combine_rows(struct pending_row_vec *rows, struct member_group_vec *groups)
{
	size_t n_kept = 0;

	VEC_FOREACH(row, rows) {
		struct pending_row *last = n_kept > 0 ? &rows->items[n_kept - 1] : NULL;
		bool is_same_stack = last && last->sort_key == row->sort_key;

		if (is_same_stack && last->other_key == row->other_key && last->n_repeats == row->n_repeats) {
			last->samples += row->samples;
			last->weight += row->weight;
			continue;
		}
		if (!is_same_stack)
			groups->items[group_of_sorted(row)].n_stacks++;
		rows->items[n_kept] = *row;
		n_kept++;
	}
	rows->n = n_kept;
}

/* Puts members and rows into the order in which they are written. */
static int arrange(struct block_writer *writer, struct member_group_vec *groups)
{
	_cleanup_(u32_vec_done) struct u32_vec group_of = {};
	int r;

	r = group_members(writer, groups, &group_of);
	if (r < 0 || groups->n == 0)
		return r;
	r = renumber_rows(writer, groups, &group_of);
	if (r < 0)
		return r;
	r = sort_rows(&writer->rows);
	if (r < 0)
		return r;
	combine_rows(&writer->rows, groups);
	return 0;
}

static void put_group(const struct member_group *group, const struct member *members, struct columns *out)
{
	uint32_t last_task = 0;

	columns_put(out, COLUMN_GROUP, members->key.event + (uint64_t)EVENTS_MAX * members->key.wait_reason);
	columns_put(out, COLUMN_GROUP, members->key.program);
	columns_put(out, COLUMN_GROUP, group->period);
	columns_put(out, COLUMN_GROUP, group->n_stacks);
	columns_put(out, COLUMN_GROUP, group->n_members - 1);
	for (const struct member *member = members; member < members + group->n_members; member++) {
		columns_put(out, COLUMN_TASK, member->key.task - last_task);
		columns_put(out, COLUMN_MERGED, member->key.merged | member->key.n_ancestors << MERGED_BITS);
		columns_put(out, COLUMN_MEMBER_STEP, member->first_step);
		columns_put(out, COLUMN_MEMBER_STEP, member->last_step - member->first_step);
		columns_put(out, COLUMN_MEMBER_TOTAL, member->samples);
		if (group->period == 0)
			columns_put(out, COLUMN_MEMBER_TOTAL, member->weight);
		last_task = member->key.task;
	}
}

static void put_tally(const struct tally *tally, unsigned column, struct columns *out)
{
	columns_put(out, column, tally->taken);
	columns_put(out, column, tally->lost);
	columns_put(out, column, tally->throttled);
}

static void put_members(const struct block_writer *writer, const struct member_group_vec *groups, struct columns *out)
{
	bool has_waits = false;

	VEC_FOREACH(step, &writer->tallies)
		has_waits |= !tally_is_empty(&step->of[TALLY_WAITS]);
	VEC_FOREACH(step, &writer->tallies) {
		put_tally(&step->of[TALLY_SAMPLES], COLUMN_TALLY, out);
		if (has_waits)
			put_tally(&step->of[TALLY_WAITS], COLUMN_WAIT_TALLY, out);
	}
	VEC_FOREACH(group, groups)
		put_group(group, &writer->members.items[group->first], out);
}

/* Writes the rows of one stack, which begin at `pending`. What can have only one value is left out. */
static void put_rows(struct block_writer *writer, const struct member_group *group, const struct pending_row *pending,
		     uint64_t n_samples, struct columns *out)
{
	struct block_row last = {};

	for (; n_samples > 0; pending++) {
		struct block_row row = row_in_cell(pending, pending->other_key);
		struct member *member = &writer->members.items[row.member];
		bool is_same_step = last.samples > 0 && row.step == last.step;

		if (writer->tallies.n > 1)
			columns_put(out, COLUMN_STEP, row.step - last.step);
		if (group->n_members > 1 && is_same_step)
			columns_put(out, COLUMN_NEXT_MEMBER, row.member - last.member);
		else if (group->n_members > 1)
			columns_put(out, COLUMN_MEMBER, row.member - group->first);

		columns_put(out, COLUMN_CPU, row.cpu ^ member->last_cpu);
		member->last_cpu = row.cpu;

		if (n_samples > 1)
			columns_put(out, COLUMN_SAMPLES, row.samples - 1);
		n_samples -= row.samples;
		if (member->key.wait_reason != 0 && n_samples > 0)
			columns_put(out, COLUMN_REPEATS, row.n_repeats);
		n_samples -= row.samples * row.n_repeats;
		if (group->period == 0 && (n_samples > 0 || row.n_repeats > 0))
			columns_put(out, COLUMN_WEIGHT, row.weight);
		last = row;
	}
}

static void put_stacks(struct block_writer *writer, const struct member_group_vec *groups, struct columns *stacks,
		       struct columns *rows)
{
	const struct pending_row *pending = writer->rows.items;
	size_t next = 0;

	VEC_FOREACH(group, groups) {
		uint32_t last_stack = 0;

		for (uint64_t i = 0; i < group->n_stacks; i++) {
			const struct pending_row *first = &pending[next];
			uint32_t stack = (uint32_t)first->sort_key;
			uint64_t samples = 0, weight = 0;

			for (; next < writer->rows.n && pending[next].sort_key == first->sort_key; next++) {
				uint64_t n_steps = pending[next].n_repeats + 1;

				samples += n_steps * pending[next].samples;
				weight += n_steps * pending[next].weight;
			}
			columns_put(stacks, COLUMN_STACK, stack - last_stack - 1);
			columns_put(stacks, COLUMN_STACK_SAMPLES, samples - 1);
			if (group->period == 0)
				columns_put(stacks, COLUMN_STACK_WEIGHT, weight);
			put_rows(writer, group, first, samples, rows);
			last_stack = stack;
		}
	}
	assert(next == writer->rows.n);
}

int block_writer_pack(struct block_writer *writer, struct byte_vec blobs[N_BLOBS])
{
	_cleanup_(columns_done) struct columns members = {}, stacks = {}, rows = {};
	_cleanup_(member_group_vec_done) struct member_group_vec groups = {};
	int r;

	r = tally_vec_extend_to(&writer->tallies, block_count_steps(&writer->times));
	if (r < 0)
		return r;
	r = arrange(writer, &groups);
	if (r < 0)
		return r;
	put_members(writer, &groups, &members);
	put_stacks(writer, &groups, &stacks, &rows);

	r = columns_pack(&members, PACK_FAST, &blobs[BLOB_MEMBERS]);
	if (r < 0)
		return r;
	r = columns_pack(&stacks, PACK_FAST, &blobs[BLOB_STACKS]);
	if (r < 0)
		return r;
	return columns_pack(&rows, PACK_FAST, &blobs[BLOB_ROWS]);
}
