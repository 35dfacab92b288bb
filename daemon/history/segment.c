#include "daemon/history/segment.h"

/* Roughly what a task keeps alive of its process, with a long command line. One that waits is mostly alive anyway. */
#define IDENTITY_BYTES 512

static void drop_indexes(struct segment *segment)
{
	index_hash_done(&segment->image_ids);
	task_hash_done(&segment->task_ids);
	row_hash_done(&segment->row_ids);
}

void segment_seal(struct segment *segment)
{
	drop_indexes(segment);
	stack_tree_seal(&segment->stacks);
	task_vec_fit(&segment->tasks);
	row_vec_fit(&segment->rows);
}

void segment_done(struct segment *segment)
{
	VEC_FOREACH(image, &segment->images)
		image_unref(*image);
	VEC_FOREACH(task, &segment->tasks) {
		identity_unref(task->identity);
		cgroup_unref(task->cgroup);
	}
	drop_indexes(segment);
	image_vec_done(&segment->images);
	stack_tree_done(&segment->stacks);
	task_vec_done(&segment->tasks);
	row_vec_done(&segment->rows);
	tally_hash_done(&segment->tallies);
	*segment = (struct segment){};
}

size_t segment_bytes(const struct segment *segment)
{
	size_t code = image_vec_bytes(&segment->images) + stack_tree_bytes(&segment->stacks);
	size_t tasks = task_vec_bytes(&segment->tasks) + (segment->tasks.n - segment->n_waiting_tasks) * IDENTITY_BYTES;
	size_t counts = row_vec_bytes(&segment->rows) + tally_hash_bytes(&segment->tallies);
	size_t indexes = index_hash_bytes(&segment->image_ids) + task_hash_bytes(&segment->task_ids) +
			 row_hash_bytes(&segment->row_ids);

	return code + tasks + counts + indexes;
}

struct tally *segment_ensure_tally(struct segment *segment, uint32_t second, uint32_t event)
{
	assert(event < EVENTS_MAX);

	/* Rows of earlier seconds are hardly ever added to again, so their index is not worth its memory. */
	if (second > segment->last_second) {
		row_hash_done(&segment->row_ids);
		segment->last_second = second;
	}
	if (segment->tallies.n == 0 || second < segment->first_second)
		segment->first_second = second;
	segment->tallied_events |= UINT32_C(1) << event;
	return tally_hash_ensure(&segment->tallies, (struct tally_key){ second, event });
}

void segment_sum_tallies(const struct segment *segment, uint32_t second, uint32_t events, struct tally *sum)
{
	if (second < segment->first_second || second > segment->last_second)
		return;
	for (uint32_t left = events & segment->tallied_events; left != 0; left &= left - 1) {
		struct tally_key key = { second, (uint32_t)__builtin_ctz(left) };
		const struct tally *tally = tally_hash_get(&segment->tallies, key);

		if (tally)
			tally_add(sum, tally);
	}
}

int segment_push_task(struct segment *segment, const struct task *task)
{
	if (task_vec_push(&segment->tasks, *task) < 0)
		return -ENOMEM;
	identity_ref(task->identity);
	cgroup_ref(task->cgroup);
	segment->n_waiting_tasks += task->wait_reason != 0;
	return 0;
}

/* The image's index plus one, or 0 without memory. */
static uint32_t intern_image(struct segment *segment, struct image *image)
{
	uint32_t *id = index_hash_ensure(&segment->image_ids, (uintptr_t)image);

	if (!id)
		return 0;
	if (*id == 0) {
		if (image_vec_push(&segment->images, image) < 0)
			return 0;
		image_ref(image);
		*id = (uint32_t)segment->images.n;
	}
	return *id;
}

/* The stack's id, or 0 without memory. */
static uint32_t intern_stack(struct segment *segment, const struct stack *stack)
{
	const struct image *last_image = NULL;
	uint32_t id = 0, image_id = 0;

	if (stack->is_truncated) {
		id = stack_tree_intern(&segment->stacks, (struct stack_node){ .site = MARK_TRUNCATED });
		if (id == 0)
			return 0;
	}
	for (size_t level = stack->depth; level > 0; level--) {
		const struct frame *frame = &stack->frames[level - 1];

		/* Most frames are in their caller's image, which spares them a lookup. */
		if (frame->image != last_image) {
			last_image = frame->image;
			image_id = frame->image ? intern_image(segment, frame->image) : 0;
			if (frame->image && image_id == 0)
				return 0;
		}
		id = stack_tree_intern(&segment->stacks, (struct stack_node){ id, image_id, frame->site });
		if (id == 0)
			return 0;
	}
	return id;
}

/* The task's index plus one, or 0 without memory. */
static uint32_t intern_task(struct segment *segment, const struct task *task)
{
	uint32_t *id = task_hash_ensure(&segment->task_ids, *task);

	if (!id)
		return 0;
	if (*id == 0) {
		if (segment_push_task(segment, task) < 0)
			return 0;
		*id = (uint32_t)segment->tasks.n;
	}
	return *id;
}

/* NULL without memory. */
static struct row *ensure_row(struct segment *segment, struct row_key key)
{
	uint32_t *id = row_hash_ensure(&segment->row_ids, key);

	if (!id)
		return NULL;
	if (*id == 0) {
		if (row_vec_push(&segment->rows, (struct row){ .key = key }) < 0)
			return NULL;
		*id = (uint32_t)segment->rows.n;
	}
	return &segment->rows.items[*id - 1];
}

int segment_add(struct segment *segment, uint32_t second, const struct task *task, const struct stack *stack,
		const struct sample *sample)
{
	uint32_t task_id = intern_task(segment, task);
	uint32_t stack_id = intern_stack(segment, stack);
	struct tally *tally = segment_ensure_tally(segment, second, sample_tallied_event(sample));

	if (task_id == 0 || stack_id == 0 || !tally)
		return -ENOMEM;
	for (struct cursor weights = sample->weights; weights.left > 0;) {
		struct row_key key = { .second = second, .task = task_id - 1, .stack = stack_id, .cpu = sample->cpu };
		struct sample_weight weight;
		struct row *row;

		cursor_copy(&weights, &weight, sizeof(weight));
		key.event = (uint16_t)weight.event;
		row = ensure_row(segment, key);
		if (!row)
			return -ENOMEM;
		row->samples++;
		row->weight += weight.weight;
	}
	tally->taken++;
	return 0;
}

int segment_add_wait(struct segment *segment, struct row row, const struct task *task, const struct stack *stack)
{
	uint32_t task_id = intern_task(segment, task);

	row.key.task = task_id - 1;
	row.key.stack = intern_stack(segment, stack);
	if (task_id == 0 || row.key.stack == 0 || !segment_ensure_tally(segment, row.key.second, row.key.event))
		return -ENOMEM;
	return row_vec_push(&segment->rows, row);
}
