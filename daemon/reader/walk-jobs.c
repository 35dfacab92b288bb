#include "daemon/reader/walk-jobs.h"

#include "daemon/roles/protocol.h"

/* Beyond either, a job's further samples get no answer, and are sent again after the other users' jobs. */
#define JOB_MAX_NS (20 * NS_PER_MS)
#define JOB_FRAMES_MAX 65536

#define ATTEMPTS_MAX 3

struct finished_walk {
	struct walk_exit exit;
	size_t frames_end;
};

DEFINE_VEC(finished_walk_vec, struct finished_walk);

struct finished_walks {
	struct finished_walk_vec walks;
	struct walked_frame_vec frames;
};

static void finished_walks_done(struct finished_walks *finished)
{
	finished_walk_vec_done(&finished->walks);
	walked_frame_vec_done(&finished->frames);
}

static void walk_all(const struct code_walker *walker, void *state, const struct clock *clock, struct cursor starts,
		     struct finished_walks *ret)
{
	uint64_t end_ns = clock_monotonic_ns(clock) + JOB_MAX_NS;

	ret->walks.n = ret->frames.n = 0;

	while (starts.left > 0 && ret->frames.n < JOB_FRAMES_MAX) {
		struct finished_walk walk;
		struct walk_start start;
		struct cursor stack;

		cursor_copy(&starts, &start, sizeof(start));
		stack = cursor_take(&starts, start.stack_size);
		if (starts.failed)
			break;
		walk.exit = walker->walk(state, &start, stack, &ret->frames);
		walk.frames_end = ret->frames.n;
		if (finished_walk_vec_push(&ret->walks, walk) < 0 || clock_monotonic_ns(clock) > end_ns)
			break;
	}
}

/* Each answer has the texts of all its functions, so the loop and the reader need not agree on what is known. It turns
 * the frames' functions into those of the answer, and returns how many that has. */
static int put_functions(struct function_texts *table, struct walked_frame_vec *frames, struct byte_vec *out)
{
	int n = 0;

	table->n_answers++;
	VEC_FOREACH(frame, frames) {
		struct named_function *function;

		if (frame->function == NO_FUNCTION)
			continue;
		function = &table->functions.items[frame->function];
		if (function->answer != table->n_answers) {
			function->answer = table->n_answers;
			function->index = (uint32_t)n++;
			if (byte_vec_append(out, (const char *)&function->key, sizeof(function->key)) < 0 ||
			    byte_vec_append(out, table->texts.items + function->start, function->size) < 0)
				return -ENOMEM;
		}
		frame->function = function->index;
	}
	return n;
}

static int put_walks(struct function_texts *table, struct finished_walks *finished, struct byte_vec *out)
{
	struct walks_header header = { .n_walks = (uint32_t)finished->walks.n };
	size_t header_offset = out->n, first = 0;
	int r = byte_vec_append(out, (const char *)&header, sizeof(header));

	if (r == 0)
		r = put_functions(table, &finished->frames, out);
	if (r < 0)
		return r;
	header.n_functions = (uint32_t)r;
	memcpy(out->items + header_offset, &header, sizeof(header));
	VEC_FOREACH(walk, &finished->walks) {
		uint32_t n_frames = (uint32_t)(walk->frames_end - first);

		if (byte_vec_append(out, (const char *)&walk->exit, sizeof(walk->exit)) < 0 ||
		    byte_vec_append(out, (const char *)&n_frames, sizeof(n_frames)) < 0)
			return -ENOMEM;
		if (n_frames > 0 && byte_vec_append(out, (const char *)&finished->frames.items[first],
						    n_frames * sizeof(struct walked_frame)) < 0)
			return -ENOMEM;
		first = walk->frames_end;
	}
	return 0;
}

int walk_job_answer(const struct code_walker *walker, void *state, const struct walk_context *context,
		    struct cursor starts, struct byte_vec *out)
{
	_cleanup_(finished_walks_done) struct finished_walks finished = {};

	for (unsigned attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
		walker->begin_job(state, context);
		walk_all(walker, state, context->clock, starts, &finished);
		if (walker->end_job(state))
			return put_walks(walker->functions(state), &finished, out);
	}
	return -EAGAIN;
}
