#include "daemon/catalog/code-walks.h"

#include "daemon/roles/protocol.h"

#define JOB_BYTES_MAX MIB

void code_walks_init(struct code_walks *queue)
{
	TAILQ_INIT(&queue->list);
}

struct code_walk *code_walk_new(struct code_walks *queue, const struct walk_start *start, struct cursor stack)
{
	_cleanup_free_ struct code_walk *walk = malloc(sizeof(*walk));

	if (!walk)
		return NULL;
	*walk = (struct code_walk){ .start = *start, .queue = queue, .stack = malloc(stack.left + 1) };
	if (!walk->stack)
		return NULL;
	walk->start.stack_size = (uint32_t)stack.left;
	cursor_copy(&stack, walk->stack, stack.left);
	TAILQ_INSERT_TAIL(&queue->list, walk, in_queue);
	return TAKE_PTR(walk);
}

static void dequeue(struct code_walk *walk)
{
	if (!walk->queue)
		return;
	TAILQ_REMOVE(&walk->queue->list, walk, in_queue);
	walk->queue = NULL;
	free(TAKE_PTR(walk->stack));
}

void code_walk_free(struct code_walk *walk)
{
	while (walk) {
		struct code_walk *earlier = walk->earlier;

		dequeue(walk);
		image_unref(walk->image);
		u32_vec_done(&walk->sites);
		free(walk);
		walk = earlier;
	}
}

int code_walks_put_job(struct code_walks *queue, struct byte_vec *out)
{
	struct code_walk *walk;
	int n = 0;

	TAILQ_FOREACH(walk, &queue->list, in_queue) {
		walk->number = 0;
		if (out->n > JOB_BYTES_MAX)
			continue;
		if (byte_vec_append(out, (const char *)&walk->start, sizeof(walk->start)) < 0 ||
		    byte_vec_append(out, (const char *)walk->stack, walk->start.stack_size) < 0)
			return -ENOMEM;
		walk->number = (uint32_t)++n;
	}
	return n;
}

static int take_functions(struct function_table *table, struct cursor *answer, uint32_t n, struct u32_vec *ret)
{
	for (uint32_t i = 0; i < n; i++) {
		uint64_t key = cursor_u64(answer);
		const char *name = cursor_string(answer);
		const char *file = cursor_string(answer);

		if (answer->failed)
			return -EBADMSG;
		if (u32_vec_push(ret, function_table_define(table, key, name, file)) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Without room for all the frames, the exit would pass for the caller of the last that has some. */
static void take_frames(struct code_walk *walk, struct function_table *table, const struct u32_vec *functions,
			struct cursor frames)
{
	walk->image = image_ref(table->image);
	(void)u32_vec_reserve(&walk->sites, frames.left / sizeof(struct walked_frame));
	while (frames.left > 0) {
		struct walked_frame frame;
		uint32_t site;

		cursor_copy(&frames, &frame, sizeof(frame));
		frame.function = frame.function < functions->n ? functions->items[frame.function] : NO_FUNCTION;
		site = function_table_site(table, frame);
		if (site == NO_SITE || u32_vec_push(&walk->sites, site) < 0) {
			walk->exit = (struct walk_exit){};
			return;
		}
	}
}

size_t code_walks_count_answered(struct cursor answer)
{
	struct walks_header header;

	cursor_copy(&answer, &header, sizeof(header));
	return header.n_walks;
}

size_t code_walks_take_answer(struct code_walks *queue, struct function_table *table, struct cursor answer)
{
	_cleanup_(u32_vec_done) struct u32_vec functions = {};
	struct walks_header header;
	uint32_t n_taken = 0;

	cursor_copy(&answer, &header, sizeof(header));
	if (take_functions(table, &answer, header.n_functions, &functions) < 0)
		return 0;
	while (n_taken < header.n_walks) {
		struct code_walk *walk = TAILQ_FIRST(&queue->list);
		struct walk_exit exit;
		struct cursor frames;

		cursor_copy(&answer, &exit, sizeof(exit));
		frames = cursor_take_array(&answer, cursor_u32(&answer), sizeof(struct walked_frame));
		if (answer.failed)
			break;
		n_taken++;
		/* Its sample may have given up meanwhile. */
		if (!walk || walk->number != n_taken)
			continue;
		walk->exit = exit;
		take_frames(walk, table, &functions, frames);
		dequeue(walk);
	}
	return n_taken;
}

void code_walks_give_up(struct code_walks *queue)
{
	while (code_walks_are_waiting(queue))
		dequeue(TAILQ_FIRST(&queue->list));
}
