/* segment: the samples of a stretch of time, with the images, stacks and tasks that they refer to.
 * A segment shares no tables with another, so that old samples are freed by dropping a whole one. */
#pragma once

#include "daemon/unwind/unwind.h"

/* A stack is the id of its innermost node. Id 0 is the empty stack, and has no node. */
struct stack_node {
	uint32_t caller;
	uint32_t image; /* an index plus one, or 0 for a mark */
	uint32_t site;
};

/* A thread under the names that it had at the time. */
struct task {
	struct identity *identity; /* NULL if it is not known */
	struct cgroup *cgroup;     /* likewise */
	uint32_t pid, tid;
	uint32_t uid, unused; /* see identity_uid(); a key must have no padding */
	char process_name[TASK_NAME_SIZE], thread_name[TASK_NAME_SIZE];
};

struct row_key {
	uint32_t second;
	uint32_t task, stack;
	uint16_t cpu, event;
};

struct row {
	struct row_key key;
	uint64_t samples, weight;
};

/* What was and was not sampled in one second. */
struct tally {
	uint64_t taken, lost, throttled;
};

DEFINE_VEC(image_vec, struct image *);
DEFINE_VEC(stack_node_vec, struct stack_node);
DEFINE_VEC(task_vec, struct task);
DEFINE_VEC(row_vec, struct row);
DEFINE_HASH(node_hash, struct stack_node, uint32_t);
DEFINE_HASH(task_hash, struct task, uint32_t);
DEFINE_HASH(row_hash, struct row_key, uint32_t);
DEFINE_HASH(tally_hash, uint32_t, struct tally);

/* A zeroed segment is empty. */
struct segment {
	struct image_vec images;
	struct stack_node_vec nodes;
	struct task_vec tasks;
	struct row_vec rows;
	struct tally_hash tallies; /* by second */
	uint32_t first_second, last_second;

	/* These hold ids plus one, and go when the segment is sealed. */
	struct index_hash image_ids;
	struct node_hash node_ids; /* without the nodes that directly follow their callers, which most do */
	struct task_hash task_ids;
	struct row_hash row_ids; /* only since the latest second began; a late sample may get a row of its own */
};

void segment_done(struct segment *segment);
void segment_seal(struct segment *segment);
size_t segment_bytes(const struct segment *segment);

/* NULL without memory. */
struct tally *segment_tally(struct segment *segment, uint32_t second);
int segment_add(struct segment *segment, uint32_t second, const struct task *task, const struct stack *stack,
		const struct sample *sample);

static inline const struct stack_node *segment_node(const struct segment *segment, uint32_t stack)
{
	return &segment->nodes.items[stack - 1];
}
