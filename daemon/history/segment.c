#include "daemon/history/segment.h"

/* Roughly what a task keeps alive of its process, with a long command line. */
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
}

size_t segment_bytes(const struct segment *segment)
{
	return image_vec_bytes(&segment->images) + stack_tree_bytes(&segment->stacks) +
	       task_vec_bytes(&segment->tasks) + segment->tasks.n * IDENTITY_BYTES + row_vec_bytes(&segment->rows) +
	       tally_hash_bytes(&segment->tallies) + index_hash_bytes(&segment->image_ids) +
	       task_hash_bytes(&segment->task_ids) + row_hash_bytes(&segment->row_ids);
}

struct tally *segment_tally(struct segment *segment, uint32_t second)
{
	if (second > segment->last_second)
		row_hash_done(&segment->row_ids);
	segment->first_second = segment->tallies.n == 0 ? second : MIN(segment->first_second, second);
	segment->last_second = MAX(segment->last_second, second);
	return tally_hash_ensure(&segment->tallies, second);
}

int segment_push_task(struct segment *segment, const struct task *task)
{
	if (task_vec_push(&segment->tasks, *task) < 0)
		return -ENOMEM;
	identity_ref(task->identity);
	cgroup_ref(task->cgroup);
	return 0;
}

/* These return an id plus one, or 0 without memory. */

static uint32_t intern_image(struct segment *segment, struct image *image)
{
	uint32_t *id = index_hash_ensure(&segment->image_ids, (uintptr_t)image);

	if (id && *id == 0 && image_vec_push(&segment->images, image) == 0) {
		*id = (uint32_t)segment->images.n;
		image_ref(image);
	}
	return id ? *id : 0;
}

static uint32_t intern_stack(struct segment *segment, const struct stack *stack)
{
	struct stack_node node = { .site = MARK_TRUNCATED };
	const struct image *last_image = NULL;

	if (stack->is_truncated && !(node.caller = stack_tree_intern(&segment->stacks, node)))
		return 0;
	for (size_t level = stack->depth; level > 0; level--) {
		const struct frame *frame = &stack->frames[level - 1];

		if (TAKE(last_image, frame->image) != frame->image)
			node.image = frame->image ? intern_image(segment, frame->image) : 0;
		node.site = frame->site;
		if ((frame->image && !node.image) || !(node.caller = stack_tree_intern(&segment->stacks, node)))
			return 0;
	}
	return node.caller;
}

static uint32_t intern_task(struct segment *segment, const struct task *task)
{
	uint32_t *id = task_hash_ensure(&segment->task_ids, *task);

	if (id && *id == 0 && segment_push_task(segment, task) == 0)
		*id = (uint32_t)segment->tasks.n;
	return id ? *id : 0;
}

static uint32_t intern_row(struct segment *segment, struct row_key key)
{
	uint32_t *id = row_hash_ensure(&segment->row_ids, key);

	if (id && *id == 0 && row_vec_push(&segment->rows, (struct row){ .key = key }) == 0)
		*id = (uint32_t)segment->rows.n;
	return id ? *id : 0;
}

int segment_add(struct segment *segment, uint32_t second, const struct task *task, const struct stack *stack,
		const struct sample *sample)
{
	uint32_t task_id = intern_task(segment, task), stack_id = intern_stack(segment, stack);
	struct tally *tally = segment_tally(segment, second);

	if (!task_id || !stack_id || !tally)
		return -ENOMEM;
	for (struct cursor weights = sample->weights; weights.left > 0;) {
		struct sample_weight weight;
		uint32_t row_id;

		cursor_copy(&weights, &weight, sizeof(weight));
		row_id = intern_row(segment, (struct row_key){ second, task_id - 1, stack_id, sample->cpu,
							       (uint16_t)weight.event });
		if (!row_id)
			return -ENOMEM;
		segment->rows.items[row_id - 1].samples++;
		segment->rows.items[row_id - 1].weight += weight.weight;
	}
	tally->taken++;
	return 0;
}
