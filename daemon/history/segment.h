/* segment: the samples of a stretch of time, with the images, stacks and tasks that they refer to.
 * A segment shares no tables with another, so that old samples are freed by dropping a whole one. */
#pragma once

#include "daemon/history/stack-tree.h"
#include "daemon/unwind/unwind.h"

/* A thread under the names that it had at the time. */
struct task {
	struct identity *identity; /* NULL if it is not known */
	struct cgroup *cgroup;     /* likewise */
	uint32_t pid, tid;
	uint32_t uid;               /* see identity_uid() */
	uint16_t merged;            /* in old history: MERGED_THREADS and MERGED_PROCESSES */
	uint16_t may_be_undumpable; /* so its own user must not see it, whatever the identity says */
	char process_name[TASK_NAME_SIZE], thread_name[TASK_NAME_SIZE];
};

struct row_key {
	uint32_t second; /* on history's clock */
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
DEFINE_VEC(task_vec, struct task);
DEFINE_VEC(row_vec, struct row);
DEFINE_HASH(task_hash, struct task, uint32_t);
DEFINE_HASH(row_hash, struct row_key, uint32_t);
DEFINE_HASH(tally_hash, uint32_t, struct tally);

/* A zeroed segment is empty. */
struct segment {
	struct image_vec images;
	struct stack_tree stacks; /* a node's image is an index plus one, or 0 for a mark */
	struct task_vec tasks;
	struct row_vec rows;
	struct tally_hash tallies; /* by second */
	uint32_t first_second, last_second;

	/* These hold ids plus one, and go when the segment is sealed. */
	struct index_hash image_ids;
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

/* Appends it even if there is an equal one. */
int segment_push_task(struct segment *segment, const struct task *task);

/* By a node's number for it. */
static inline struct image *segment_image(const struct segment *segment, uint32_t id)
{
	return id == 0 ? NULL : segment->images.items[id - 1];
}

static inline const char *task_cgroup_path(const struct task *task)
{
	return task->cgroup && task->cgroup->path ? task->cgroup->path : "";
}

static inline void tally_add(struct tally *sum, const struct tally *tally)
{
	sum->taken += tally->taken;
	sum->lost += tally->lost;
	sum->throttled += tally->throttled;
}
