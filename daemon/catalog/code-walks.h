/* code-walks: the samples that wait for the reader to walk a runtime's code (code-walker.h), and its answers. */
#pragma once

#include <sys/queue.h>

#include "daemon/catalog/function-table.h"

/* One stretch of one sample's stack. The sample owns it. */
struct code_walk {
	struct walk_start start;
	struct code_walk *earlier; /* of the same sample */

	/* Until it is answered. */
	struct code_walks *queue;
	TAILQ_ENTRY(code_walk) in_queue;
	uint8_t *stack;
	uint32_t number; /* in the job that the reader has, plus one */

	/* From then on. It has no frames if the reader has failed. */
	struct walk_exit exit;
	struct image *image; /* it holds a reference */
	struct u32_vec sites;
};

/* One process's, in the order of arrival. */
struct code_walks {
	TAILQ_HEAD(, code_walk) list;
};

static inline bool code_walk_is_answered(const struct code_walk *walk)
{
	return !walk->queue;
}

/* It copies the stack. NULL without memory. */
struct code_walk *code_walk_new(struct code_walks *queue, const struct walk_start *start, struct cursor stack);

/* Also frees the earlier ones. */
void code_walk_free(struct code_walk *walk);

void code_walks_init(struct code_walks *queue);

static inline bool code_walks_are_waiting(const struct code_walks *queue)
{
	return !TAILQ_EMPTY(&queue->list);
}

/* Appends as many as one job should have. Returns their number, or an error. */
int code_walks_put_job(struct code_walks *queue, struct byte_vec *out);

size_t code_walks_count_answered(struct cursor answer);

/* Returns the number of walks that the answer has. The job's others stay for the next. */
size_t code_walks_take_answer(struct code_walks *queue, struct function_table *table, struct cursor answer);

/* All that wait get no frames. */
void code_walks_give_up(struct code_walks *queue);
