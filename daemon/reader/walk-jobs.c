#include "daemon/reader/walk-jobs.h"

#include "daemon/runtime/runtime.h"

/* Beyond either, a job's further samples get no answer, and are sent again after the other users' jobs. */
#define JOB_MAX_NS (20 * NS_PER_MS)
#define JOB_FRAMES_MAX 65536

#define ATTEMPTS_MAX 3

/* A state that is dropped is only read again. Nothing tells the reader that a process has ended. */
#define STATE_BYTES_MAX (32 * MIB)
#define ALL_BYTES_MAX (128 * MIB)
#define STATES_MAX 1024
#define UNUSED_MAX_NS (600 * NS_PER_S)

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

static void drop_state(struct walk_jobs *jobs, struct walker_state *state)
{
	state->walker->state_free(state->own);
	function_texts_done(&state->functions);
	*state = VEC_LAST(&jobs->states);
	jobs->states.n--;
}

void walk_jobs_done(struct walk_jobs *jobs)
{
	while (jobs->states.n > 0)
		drop_state(jobs, jobs->states.items);
	walker_state_vec_done(&jobs->states);
}

static size_t bytes_of(const struct walker_state *state)
{
	return state->walker->state_bytes(state->own) + function_texts_bytes(&state->functions);
}

/* The largest pays for a lack of memory, so that a small process does not for a large one. */
static void keep_within_bounds(struct walk_jobs *jobs)
{
	struct walker_state *largest = jobs->states.items, *oldest = largest;
	size_t n_bytes = 0;

	VEC_FOREACH(state, &jobs->states) {
		n_bytes += bytes_of(state);
		if (bytes_of(state) > bytes_of(largest))
			largest = state;
		if (state->used_ns < oldest->used_ns)
			oldest = state;
	}
	if (n_bytes > ALL_BYTES_MAX || bytes_of(largest) > STATE_BYTES_MAX)
		drop_state(jobs, largest);
	else if (jobs->states.n >= STATES_MAX || clock_monotonic_ns(jobs->clock) > oldest->used_ns + UNUSED_MAX_NS)
		drop_state(jobs, oldest);
}

/* NULL without memory. */
static struct walker_state *find_state(struct walk_jobs *jobs, const struct code_walker *walker,
				       const struct walk_job *job)
{
	struct walker_state fresh = { .serial = job->serial, .walker = walker };

	VEC_FOREACH(state, &jobs->states)
		if (state->serial == job->serial && state->walker == walker)
			return state;
	if (walker_state_vec_reserve(&jobs->states, 1) < 0)
		return NULL;
	fresh.own = walker->state_new(&job->facts);
	if (!fresh.own)
		return NULL;
	walker_state_vec_push(&jobs->states, fresh);
	return &VEC_LAST(&jobs->states);
}

/* False if they must be made again. */
static bool walk_all(struct walker_state *state, const struct walk_context *context, struct cursor starts,
		     struct finished_walks *ret)
{
	uint64_t end_ns = clock_monotonic_ns(context->clock) + JOB_MAX_NS;

	ret->walks.n = ret->frames.n = 0;
	state->walker->begin_job(state->own, context);
	while (starts.left > 0 && ret->frames.n < JOB_FRAMES_MAX) {
		struct finished_walk walk;
		struct walk_start start;
		struct cursor stack;

		cursor_copy(&starts, &start, sizeof(start));
		stack = cursor_take(&starts, start.stack_size);
		if (starts.failed)
			break;
		walk.exit = state->walker->walk(state->own, &start, stack, &ret->frames);
		walk.frames_end = ret->frames.n;
		if (finished_walk_vec_push(&ret->walks, walk) < 0 || clock_monotonic_ns(context->clock) > end_ns)
			break;
	}
	return state->walker->end_job(state->own);
}

/* Each answer has the texts of all its functions, so the loop and the reader need not agree on what is known. It turns
 * the frames' functions into those of the answer, and returns how many that has. */
static int put_functions(struct walker_state *state, struct walked_frame_vec *frames, struct byte_vec *out)
{
	int n = 0;

	state->n_answers++;
	VEC_FOREACH(frame, frames) {
		struct named_function *function;

		if (frame->function == NO_FUNCTION)
			continue;
		function = &state->functions.functions.items[frame->function];
		if (function->answer != state->n_answers) {
			function->answer = state->n_answers;
			function->index = (uint32_t)n++;
			if (byte_vec_append(out, (const char *)&function->key, sizeof(function->key)) < 0 ||
			    byte_vec_append(out, state->functions.texts.items + function->start, function->size) < 0)
				return -ENOMEM;
		}
		frame->function = function->index;
	}
	return n;
}

static int put_walks(struct walker_state *state, struct finished_walks *finished, struct byte_vec *out)
{
	struct walks_header header = { .n_walks = (uint32_t)finished->walks.n };
	size_t header_offset = out->n, first = 0;
	int r = byte_vec_append(out, (const char *)&header, sizeof(header));

	if (r == 0)
		r = put_functions(state, &finished->frames, out);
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

int walk_jobs_answer(struct walk_jobs *jobs, struct cursor body, const struct process_memory *memory,
		     struct byte_vec *out)
{
	_cleanup_(finished_walks_done) struct finished_walks finished = {};
	struct walk_context context = { .memory = memory, .clock = jobs->clock };
	const struct runtime *runtime;
	struct walker_state *state;
	struct walk_job job;
	int r = -EAGAIN;

	cursor_copy(&body, &job, sizeof(job));
	runtime = runtimes_find_interpreter(job.job.runtime);
	if (!runtime || !runtime->interpreter->walker)
		return -EINVAL;
	state = find_state(jobs, runtime->interpreter->walker, &job);
	if (!state)
		return -ENOMEM;
	context.functions = &state->functions;
	for (unsigned attempt = 0; attempt < ATTEMPTS_MAX && r == -EAGAIN; attempt++)
		if (walk_all(state, &context, body, &finished))
			r = put_walks(state, &finished, out);
	state->used_ns = clock_monotonic_ns(jobs->clock);
	keep_within_bounds(jobs);
	return r;
}
