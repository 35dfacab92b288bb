#include "daemon/query/block-sums.h"

void block_sums_done(struct block_sums *sums)
{
	u32_vec_done(&sums->step_buckets);
	group_sums_vec_done(&sums->groups);
	stack_sum_vec_done(&sums->sums);
	u64_vec_done(&sums->weights);
	u32_vec_done(&sums->steps);
}

/* Groups come in order, so the member's is this one or a later one. */
static const struct member_group *find_group(const struct member_group *group, uint32_t member)
{
	while (member >= group->first + group->n_members)
		group++;
	return group;
}

/* NULL without memory. */
static struct group_sums *group_of(struct block_sums *sums, uint32_t member)
{
	const struct member_group *last = sums->groups.n > 0 ? VEC_LAST(&sums->groups).group : NULL;
	const struct member_group *group = find_group(last ?: sums->reader->groups.items, member);

	if (group != last && group_sums_vec_push(&sums->groups, (struct group_sums){ group, sums->sums.n }) < 0)
		return NULL;
	return &VEC_LAST(&sums->groups);
}

static int keep_totals(void *userdata, uint32_t member, const struct stack_total *totals, size_t n)
{
	struct block_sums *sums = userdata;
	struct group_sums *kept = group_of(sums, member);
	struct stack_sum *out;

	if (!kept || stack_sum_vec_reserve(&sums->sums, n) < 0)
		return -ENOMEM;
	out = sums->sums.items + sums->sums.n;
	for (size_t i = 0; i < n; i++)
		out[i] = (struct stack_sum){ totals[i].stack, (uint32_t)totals[i].samples };
	kept->end = sums->sums.n += n;
	for (size_t i = 0; kept->group->period == 0 && i < n; i++)
		if (u64_vec_push(&sums->weights, totals[i].weight) < 0)
			return -ENOMEM;
	return 0;
}

/* Rows come by group, stack and step, so those of one sum are in a series. */
struct series {
	struct block_sums *sums;
	const struct member_group *group;
	uint32_t step;
	struct stack_total total;
};

static int end_series(struct series *series)
{
	if (series->total.samples == 0)
		return 0;
	if (u32_vec_push(&series->sums->steps, series->step) < 0)
		return -ENOMEM;
	return keep_totals(series->sums, series->group->first, &series->total, 1);
}

static int keep_row(void *userdata, const struct block_row *row)
{
	struct series *series = userdata;
	const uint32_t *buckets = series->sums->step_buckets.items;

	for (uint32_t step = row->step; step <= row->step + row->n_repeats; step++) {
		if (row->stack != series->total.stack || buckets[step] != buckets[series->step] ||
		    row->member >= series->group->first + series->group->n_members) {
			if (end_series(series) < 0)
				return -ENOMEM;
			*series = (struct series){
				series->sums, find_group(series->group, row->member), step, { .stack = row->stack }
			};
		}
		series->total.samples += row->samples;
		series->total.weight += row->weight;
	}
	return 0;
}

int block_sums_decode(void *userdata)
{
	struct block_sums *sums = userdata;
	struct series series = { .sums = sums, .group = sums->reader->groups.items };
	int r;

	sums->groups.n = sums->sums.n = sums->weights.n = sums->steps.n = 0;
	if (sums->is_whole)
		return block_reader_visit_totals(sums->reader, sums->stacks, sums->n_stacks, keep_totals, sums);
	if (sums->step_buckets.n == 0)
		return block_reader_visit_part(sums->reader, sums->stacks, sums->rows, sums->n_stacks, keep_totals,
					       sums);
	r = block_reader_visit_rows(sums->reader, sums->stacks, sums->rows, sums->n_stacks, keep_row, &series);
	return r < 0 ? r : end_series(&series);
}

int block_sums_visit(const struct block_sums *sums, sums_visitor visit, void *userdata)
{
	struct stack_total totals[TOTALS_AT_ONCE];
	size_t first = 0, n_weights = 0;

	VEC_FOREACH(kept, &sums->groups) {
		uint64_t period = kept->group->period;

		while (first < kept->end) {
			size_t n = sums->steps.n > 0 ? 1 : MIN(kept->end - first, ARRAY_SIZE(totals));
			const struct stack_sum *sum = &sums->sums.items[first];
			int r;

			for (size_t i = 0; i < n; i++)
				totals[i] =
					(struct stack_total){ sum[i].stack, sum[i].samples, sum[i].samples * period };
			for (size_t i = 0; period == 0 && i < n; i++)
				totals[i].weight = sums->weights.items[n_weights++];
			r = visit(userdata, kept->group->first, sums->steps.n > 0 ? sums->steps.items[first] : 0,
				  totals, n);
			if (r < 0)
				return r;
			first += n;
		}
	}
	return 0;
}
