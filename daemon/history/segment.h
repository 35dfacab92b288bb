/* segment: the samples of some seconds, with the images, stacks and tasks that they refer to.
 * A segment shares no tables with another, so that old samples are freed by dropping a whole one. It holds a reference
 * to each of its images, identities and cgroups. The store also reads an epoch's dictionaries into a segment, which
 * then has no rows. */
#pragma once

#include "daemon/code/stack.h"
#include "daemon/history/stack-tree.h"
#include "daemon/machine/identity/task.h"

struct row_key {
	uint32_t second; /* on history's clock */
	uint32_t task;   /* an index in the segment's tasks */
	uint32_t stack;
	uint16_t cpu, event;
};

/* The samples that have one key. A thread that sleeps on would fill a row in every second, so a row can repeat. */
struct row {
	struct row_key key;
	uint32_t samples;
	uint32_t n_repeats; /* so many further seconds have as many samples and as much weight each */
	uint64_t weight;
};

/* How many samples were and were not taken, of all tasks. */
struct tally {
	uint64_t taken, lost, throttled;
};

/* A sample is tallied once, under the event that fired, though it has a row for each member of that event's group. */
struct tally_key {
	uint32_t second, event;
};

DEFINE_VEC(image_vec, struct image *);
DEFINE_VEC(task_vec, struct task);
DEFINE_VEC(row_vec, struct row);
DEFINE_HASH(task_hash, struct task, uint32_t);
DEFINE_HASH(row_hash, struct row_key, uint32_t);
DEFINE_HASH(tally_hash, struct tally_key, struct tally);

/* A zeroed segment is empty. */
struct segment {
	struct image_vec images;
	struct stack_tree stacks; /* a node's image is an index plus one, or 0 for a mark */
	struct task_vec tasks;
	struct row_vec rows;
	struct tally_hash tallies;
	uint32_t tallied_events; /* the set of those that have a tally */
	uint32_t first_second, last_second;
	uint32_t n_waiting_tasks;

	/* These hold indexes plus one, and go when the segment is sealed. */
	struct index_hash image_ids;
	struct task_hash task_ids;
	struct row_hash row_ids; /* only since the latest second began; a late sample may get a row of its own */
};

void segment_done(struct segment *segment);
size_t segment_bytes(const struct segment *segment);

/* Frees what only adding samples needs. */
void segment_seal(struct segment *segment);

/* The stack must have a frame, or be truncated. */
int segment_add(struct segment *segment, uint32_t second, const struct task *task, const struct stack *stack,
		const struct sample *sample);

/* Appends a row that no other sample joins, and fills in its task and its stack. It tallies nothing. */
int segment_add_wait(struct segment *segment, struct row row, const struct task *task, const struct stack *stack);

/* Appends the task even if there is an equal one. */
int segment_push_task(struct segment *segment, const struct task *task);

/* The tally for the caller to add to, valid until the next is made. NULL without memory. */
struct tally *segment_ensure_tally(struct segment *segment, uint32_t second, uint32_t event);

/* Adds the tallies that a set of events has in one second to `sum`. */
void segment_sum_tallies(const struct segment *segment, uint32_t second, uint32_t events, struct tally *sum);

/* The image that a node names, or NULL for a mark. */
static inline struct image *segment_image(const struct segment *segment, uint32_t id)
{
	return id == 0 ? NULL : segment->images.items[id - 1];
}

/* The event under which a sample is tallied. */
static inline uint32_t sample_tallied_event(const struct sample *sample)
{
	struct cursor weights = sample->weights;
	struct sample_weight first;

	cursor_copy(&weights, &first, sizeof(first));
	return first.event;
}

static inline void tally_add(struct tally *sum, const struct tally *tally)
{
	sum->taken += tally->taken;
	sum->lost += tally->lost;
	sum->throttled += tally->throttled;
}

static inline bool tally_is_empty(const struct tally *tally)
{
	return tally->taken + tally->lost + tally->throttled == 0;
}
