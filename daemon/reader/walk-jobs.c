#include "daemon/reader/walk-jobs.h"

#include "daemon/runtime/runtime.h"

/* Beyond either, a job's further samples get no answer, and are sent again after the other users' jobs. */
#define JOB_MAX_NS (20 * NS_PER_MS)
#define JOB_FRAMES_MAX 65536

#define ATTEMPTS_MAX 3

/* A deep stack of new code takes a fifth of this. Forged tables can take any number, which would have the reader killed
 * with all that it remembers. */
#define JOB_READS_MAX 200000

/* A state that is dropped is only read again. Nothing tells the reader that a process has ended. */
#define STATE_BYTES_MAX (32 * MIB)
#define ALL_BYTES_MAX (128 * MIB)
#define STATES_MAX 1024
#define UNUSED_MAX_NS (600 * NS_PER_S)

struct rationed_memory {
	struct process_memory memory;
	const struct process_memory *whole;
	size_t *n_reads_left;
};

struct finished_walk {
	struct walk_exit exit;
	size_t frames_end;
};

DEFINE_VEC(finished_walk_vec, struct finished_walk);

struct finished_walks {
	struct finished_walk_vec walks;
	struct walked_frame_vec frames;
};

static bool read_rationed(const struct process_memory *memory, uint64_t address, void *out, size_t size)
{
	const struct rationed_memory *rationed = (const struct rationed_memory *)memory;

	if (*rationed->n_reads_left == 0)
		return false;
	--*rationed->n_reads_left;
	return rationed->whole->read(rationed->whole, address, out, size);
}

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

/* The state that has been unused for longest, of the user who has most. Each counts for at least its even part. */
static struct walker_state *pick_victim(struct walk_jobs *jobs)
{
	struct walker_state *victim = jobs->states.items;
	size_t most = 0;

	VEC_FOREACH(state, &jobs->states) {
		size_t n_bytes = 0;

		VEC_FOREACH(other, &jobs->states)
			if (other->uid == state->uid)
				n_bytes += MAX(bytes_of(other), ALL_BYTES_MAX / STATES_MAX);
		if (n_bytes > most || (n_bytes == most && state->used_ns < victim->used_ns))
			victim = state;
		most = MAX(most, n_bytes);
	}
	return victim;
}

static void keep_within_bounds(struct walk_jobs *jobs, uint64_t now_ns)
{
	size_t n_bytes = 0;

	for (size_t i = jobs->states.n; i-- > 0;) {
		struct walker_state *state = &jobs->states.items[i];

		if (bytes_of(state) > STATE_BYTES_MAX || now_ns > state->used_ns + UNUSED_MAX_NS)
			drop_state(jobs, state);
		else
			n_bytes += bytes_of(state);
	}
	while (n_bytes > ALL_BYTES_MAX || jobs->states.n > STATES_MAX) {
		struct walker_state *victim = pick_victim(jobs);

		n_bytes -= bytes_of(victim);
		drop_state(jobs, victim);
	}
}

/* NULL without memory. */
static struct walker_state *find_state(struct walk_jobs *jobs, const struct code_walker *walker,
				       const struct walk_job *job)
{
	struct walker_state fresh = { .serial = job->serial, .uid = job->uid, .walker = walker };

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
	struct rationed_memory rationed = { { read_rationed }, memory, &(size_t){ JOB_READS_MAX } };
	struct walk_context context = { .memory = &rationed.memory, .clock = jobs->clock };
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
	keep_within_bounds(jobs, state->used_ns);
	return r;
}
