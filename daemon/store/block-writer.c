#include "common/sort.h"
#include "daemon/store/block-format.h"

void block_writer_done(struct block_writer *writer)
{
	tally_vec_done(&writer->tallies);
	member_vec_done(&writer->members);
	member_hash_done(&writer->member_ids);
	pending_row_vec_done(&writer->rows);
}

int block_writer_add_tally(struct block_writer *writer, uint32_t step, const struct tally *tally)
{
	if (tally_vec_extend_to(&writer->tallies, step + 1) < 0)
		return -ENOMEM;
	tally_add(&writer->tallies.items[step], tally);
	return 0;
}

int block_writer_add_member(struct block_writer *writer, struct member_key key, uint32_t *ret_index)
{
	uint32_t *id = member_hash_ensure(&writer->member_ids, key);

	if (!id ||
	    (*id == 0 && member_vec_push(&writer->members, (struct member){ key, .first_step = UINT32_MAX }) < 0))
		return -ENOMEM;
	*id = *id ?: (uint32_t)writer->members.n;
	*ret_index = *id - 1;
	return 0;
}

/* Within a stack, rows are in the order of this. */
static uint64_t cell_key(uint16_t step, uint32_t member, uint16_t cpu)
{
	return (uint64_t)step << 48 | (uint64_t)member << 16 | cpu;
}

static struct block_row row_of(const struct pending_row *row, uint64_t cell, uint64_t stack)
{
	return (struct block_row){ (uint32_t)(cell >> 16), (uint32_t)stack, (uint16_t)(cell >> 48),
				   (uint16_t)cell,         row->samples,    row->weight };
}

int block_writer_add_row(struct block_writer *writer, const struct block_row *row)
{
	struct member *member = &writer->members.items[row->member];

	member->samples += row->samples;
	member->weight += row->weight;
	member->first_step = MIN(member->first_step, row->step);
	member->last_step = MAX(member->last_step, row->step);
	return pending_row_vec_push(&writer->rows, (struct pending_row){ cell_key(row->step, row->member, row->cpu),
									 row->stack, row->samples, row->weight });
}

static int compare_members(const void *left, const void *right)
{
	const struct member_key *a = left, *b = right;

	return CMP(a->event, b->event) ?: CMP(a->program, b->program) ?: CMP(a->task, b->task);
}

/* Sorts the members, and gives the group of each. */
static int group_members(struct block_writer *writer, struct member_group_vec *groups, struct u32_vec *group_of)
{
	struct member_vec *members = &writer->members;

	member_vec_sort(members, compare_members);
	for (uint32_t i = 0; i < members->n; i++) {
		const struct member *member = &members->items[i];

		if (member->samples == 0)
			return -EBADMSG;
		if ((i == 0 || member->key.event != member[-1].key.event ||
		     member->key.program != member[-1].key.program) &&
		    member_group_vec_push(groups, (struct member_group){
							  .first = i, .period = member->weight / member->samples }) < 0)
			return -ENOMEM;
		VEC_LAST(groups).n_members++;
		if (u32_vec_push(group_of, (uint32_t)groups->n - 1) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Leaves them by group and stack in `order`, and then by cell in `other`, with equal ones added up. */
static int sort_rows(struct block_writer *writer, struct member_group_vec *groups, const struct u32_vec *group_of)
{
	_cleanup_(u32_vec_done) struct u32_vec sorted_index = {};
	struct pending_row_vec *rows = &writer->rows;
	size_t n_kept = 0;

	if (u32_vec_extend_to(&sorted_index, writer->members.n) < 0)
		return -ENOMEM;
	for (uint32_t i = 0; i < writer->members.n; i++)
		sorted_index.items[*member_hash_get(&writer->member_ids, writer->members.items[i].key) - 1] = i;
	VEC_FOREACH(pending, rows) {
		struct block_row row = row_of(pending, pending->order, pending->other);
		uint32_t member = sorted_index.items[row.member], group = group_of->items[member];

		if (row.weight != row.samples * groups->items[group].period)
			groups->items[group].period = 0;
		pending->order = cell_key(row.step, member, row.cpu);
		pending->other = pair_key(group, row.stack);
	}
	if (VEC_SORT_BY_KEY(rows) < 0)
		return -ENOMEM;
	VEC_FOREACH(row, rows)
		row->order = TAKE(row->other, row->order);
	if (VEC_SORT_BY_KEY(rows) < 0)
		return -ENOMEM;

	VEC_FOREACH(row, rows) {
		struct pending_row *last = n_kept > 0 ? &rows->items[n_kept - 1] : NULL;

		if (last && last->order == row->order && last->other == row->other) {
			last->samples += row->samples;
			last->weight += row->weight;
		} else {
			groups->items[row->order >> 32].n_stacks += !last || last->order != row->order;
			rows->items[n_kept++] = *row;
		}
	}
	rows->n = n_kept;
	return 0;
}

static void put_members(const struct block_writer *writer, const struct member_group_vec *groups, struct columns *out)
{
	VEC_FOREACH(tally, &writer->tallies) {
		columns_put(out, COLUMN_TALLY, tally->taken);
		columns_put(out, COLUMN_TALLY, tally->lost);
		columns_put(out, COLUMN_TALLY, tally->throttled);
	}
	VEC_FOREACH(group, groups) {
		const struct member *members = &writer->members.items[group->first];

		columns_put(out, COLUMN_GROUP, members->key.event);
		columns_put(out, COLUMN_GROUP, members->key.program);
		columns_put(out, COLUMN_GROUP, group->period);
		columns_put(out, COLUMN_GROUP, group->n_stacks);
		columns_put(out, COLUMN_GROUP, group->n_members - 1);
		for (const struct member *member = members; member < members + group->n_members; member++) {
			columns_put(out, COLUMN_TASK, member->key.task - (member > members ? member[-1].key.task : 0));
			columns_put(out, COLUMN_MERGED, member->key.merged | member->key.n_ancestors << 2);
			columns_put(out, COLUMN_MEMBER_STEP, member->first_step);
			columns_put(out, COLUMN_MEMBER_STEP, member->last_step - member->first_step);
			columns_put(out, COLUMN_MEMBER_TOTAL, member->samples);
			if (group->period == 0)
				columns_put(out, COLUMN_MEMBER_TOTAL, member->weight);
		}
	}
}

/* What can only have one value is left out. */
static void put_rows(struct block_writer *writer, const struct member_group *group, const struct pending_row *pending,
		     uint64_t n_samples, struct columns *out)
{
	struct block_row last = {};

	for (; n_samples > 0; pending++) {
		struct block_row row = row_of(pending, pending->other, pending->order);

		if (writer->tallies.n > 1)
			columns_put(out, COLUMN_STEP, row.step - last.step);
		if (group->n_members > 1 && last.samples > 0 && row.step == last.step)
			columns_put(out, COLUMN_NEXT_MEMBER, row.member - last.member);
		else if (group->n_members > 1)
			columns_put(out, COLUMN_MEMBER, row.member - group->first);
		columns_put(out, COLUMN_CPU, row.cpu ^ TAKE(writer->members.items[row.member].last_cpu, row.cpu));
		if (n_samples > 1)
			columns_put(out, COLUMN_SAMPLES, row.samples - 1);
		n_samples -= row.samples;
		if (group->period == 0 && n_samples > 0)
			columns_put(out, COLUMN_WEIGHT, row.weight);
		last = row;
	}
}

static void put_stacks(struct block_writer *writer, const struct member_group_vec *groups, struct columns *stacks,
		       struct columns *rows)
{
	const struct pending_row *row = writer->rows.items;
	uint64_t last_order = 0;

	for (size_t n_left = writer->rows.n; n_left > 0;) {
		const struct member_group *group = &groups->items[row->order >> 32];
		const struct pending_row *first = row;
		uint64_t samples = 0, weight = 0;

		for (; n_left > 0 && row->order == first->order; row++, n_left--) {
			samples += row->samples;
			weight += row->weight;
		}
		last_order = MAX(last_order, first->order >> 32 << 32);
		columns_put(stacks, COLUMN_STACK, first->order - TAKE(last_order, first->order) - 1);
		columns_put(stacks, COLUMN_STACK_SAMPLES, samples - 1);
		if (group->period == 0)
			columns_put(stacks, COLUMN_STACK_WEIGHT, weight);
		put_rows(writer, group, first, samples, rows);
	}
}

int block_writer_pack(struct block_writer *writer, struct byte_vec blobs[N_BLOBS])
{
	_cleanup_(columns_done) struct columns members = {}, stacks = {}, rows = {};
	_cleanup_(member_group_vec_done) struct member_group_vec groups = {};
	_cleanup_(u32_vec_done) struct u32_vec group_of = {};
	int r = tally_vec_extend_to(&writer->tallies, block_count_steps(&writer->times)) ?: group_members(writer, &groups, &group_of) ?: groups.n > 0 ? sort_rows(writer, &groups, &group_of) : 0;

	if (r < 0)
		return r;
	put_members(writer, &groups, &members);
	if (groups.n > 0)
		put_stacks(writer, &groups, &stacks, &rows);
	return columns_pack(&members, PACK_FAST, &blobs[BLOB_MEMBERS]) ?: columns_pack(&stacks, PACK_FAST, &blobs[BLOB_STACKS]) ?: columns_pack(&rows, PACK_FAST, &blobs[BLOB_ROWS]);
}
