#include "client/analysis/extract.h"

/* The tables hold the new profile's ids plus one. */
struct extractor {
	const struct profile *from;
	struct extraction extraction;
	struct profile *to;
	struct index_hash frames, marks, tasks;
	struct digest_hash stacks;
	int error;
};

static void extractor_done(struct extractor *extractor)
{
	index_hash_done(&extractor->frames);
	index_hash_done(&extractor->marks);
	index_hash_done(&extractor->tasks);
	digest_hash_done(&extractor->stacks);
}

static void check(struct extractor *extractor, int r)
{
	extractor->error = extractor->error ?: r;
}

static uint32_t add_string(struct extractor *extractor, const char *string)
{
	uint32_t id = 0;

	check(extractor, strtab_add(&extractor->to->strings, string, &id));
	return id;
}

static uint32_t copy_string(struct extractor *extractor, uint32_t id)
{
	return add_string(extractor, profile_string(extractor->from, id));
}

static uint32_t copy_function(struct extractor *extractor, uint32_t id)
{
	struct profile_function function = extractor->from->functions.items[id];

	function.name = copy_string(extractor, function.name);
	function.file = copy_string(extractor, function.file);
	if (function.image != PROFILE_NO_IMAGE) {
		struct profile_image image = extractor->from->images.items[function.image];

		image.path = copy_string(extractor, image.path);
		image.build_id = copy_string(extractor, image.build_id);
		check(extractor, profile_add_image(extractor->to, image, &function.image));
	}
	check(extractor, profile_add_function(extractor->to, function, &id));
	return id;
}

static uint32_t add_frame(struct extractor *extractor, struct index_hash *ids, uint32_t key, struct profile_frame frame)
{
	struct profile_frame_vec *frames = &extractor->to->frames;

	if (profile_frame_vec_push(frames, frame) < 0 || index_hash_put(ids, key, (uint32_t)frames->n) < 0)
		check(extractor, -ENOMEM);
	return (uint32_t)frames->n - 1;
}

static uint32_t copy_frame(struct extractor *extractor, uint32_t id)
{
	const uint32_t *known = index_hash_get(&extractor->frames, id);
	struct profile_frame frame = extractor->from->frames.items[id];

	if (known)
		return *known - 1;
	if (frame.inlined_into != 0)
		frame.inlined_into = copy_frame(extractor, frame.inlined_into - 1) + 1;
	frame.function = copy_function(extractor, frame.function);
	return add_frame(extractor, &extractor->frames, id, frame);
}

static void push_mark(struct extractor *extractor, const char *name)
{
	struct profile_function function = { .name = add_string(extractor, name), .image = PROFILE_NO_IMAGE };
	const uint32_t *known = index_hash_get(&extractor->marks, function.name);
	struct profile_frame frame = {};

	check(extractor, profile_add_function(extractor->to, function, &frame.function));
	check(extractor,
	      u32_vec_push(&extractor->to->stack_frames,
			   known ? *known - 1 : add_frame(extractor, &extractor->marks, function.name, frame)));
}

static uint32_t copy_task(struct extractor *extractor, uint32_t id)
{
	const struct profile_task *from = &extractor->from->tasks.items[id];
	const uint32_t *known = index_hash_get(&extractor->tasks, id);
	struct profile_task task = {};
	uint32_t new_id = 0;

	if (known)
		return *known - 1;
	if (extractor->extraction.tasks == TASKS_WHOLE) {
		task = *from;
		task.executable = copy_string(extractor, from->executable);
		task.command_line = copy_string(extractor, from->command_line);
		task.uid = copy_string(extractor, from->uid);
		task.cgroup = copy_string(extractor, from->cgroup);
		task.parents = copy_string(extractor, from->parents);
		task.cpu = copy_string(extractor, from->cpu);
	}
	if (extractor->extraction.tasks != TASKS_AS_FRAMES) {
		task.pid = from->pid;
		task.tid = from->tid;
		task.process_name = copy_string(extractor, from->process_name);
		task.thread_name = copy_string(extractor, from->thread_name);
		task.unit = copy_string(extractor, from->unit);
		task.wait = copy_string(extractor, from->wait);
		task.container = copy_string(extractor, from->container);
	}
	if (profile_add_task(extractor->to, task, &new_id) < 0 || index_hash_put(&extractor->tasks, id, new_id + 1) < 0)
		check(extractor, -ENOMEM);
	return new_id;
}

static void copy_frames(struct extractor *extractor, const struct profile_stack *stack)
{
	const struct profile *from = extractor->from;
	bool has_root = extractor->extraction.tasks == TASKS_AS_FRAMES;
	const uint32_t *outer_roots = extractor->extraction.task_roots;
	uint32_t room = (extractor->extraction.max_depth ?: UINT32_MAX) - has_root - (outer_roots != NULL);
	uint32_t depth = stack->depth <= room ? stack->depth : room - 1;

	/* An inlined frame is never without the one that it is in. */
	while (depth > 0 && profile_frame_at(from, stack, depth - 1)->inlined_into)
		depth--;
	for (uint32_t level = 0; level < depth; level++)
		check(extractor, u32_vec_push(&extractor->to->stack_frames,
					      copy_frame(extractor, from->stack_frames.items[stack->first + level])));
	if (depth < stack->depth)
		push_mark(extractor, TRUNCATED_NAME);
	if (has_root)
		push_mark(extractor, profile_string(from, from->tasks.items[stack->task].process_name));
	if (outer_roots)
		push_mark(extractor, profile_string(from, outer_roots[stack->task]));
}

static int copy_stack(struct extractor *extractor, const struct profile_stack *stack)
{
	struct profile *to = extractor->to;
	struct profile_stack copy = { .task = copy_task(extractor, stack->task),
				      .first = (uint32_t)to->stack_frames.n };
	uint32_t *id;

	copy_frames(extractor, stack);
	if (extractor->error < 0)
		return extractor->error;
	copy.depth = (uint32_t)to->stack_frames.n - copy.first;
	id = digest_hash_ensure(&extractor->stacks,
				digest_extend(digest_of(&copy.task, sizeof(copy.task)),
					      to->stack_frames.items + copy.first, copy.depth * sizeof(uint32_t)));
	if (!id || (*id == 0 && profile_stack_vec_push(&to->stacks, copy) < 0))
		return -ENOMEM;
	if (*id == 0)
		*id = (uint32_t)to->stacks.n;
	else
		to->stack_frames.n = copy.first;
	to->stacks.items[*id - 1].samples += stack->samples;
	to->stacks.items[*id - 1].weight += stack->weight;
	return 0;
}

int profile_extract(const struct profile *from, struct extraction extraction, struct profile *out)
{
	_cleanup_(extractor_done) struct extractor extractor = { .from = from, .extraction = extraction, .to = out };

	*out = (struct profile){
		.measure = from->measure,
		.period = from->period,
		.coverage = from->coverage,
		.samples_taken = from->samples_taken,
		.samples_lost = from->samples_lost,
		.samples_throttled = from->samples_throttled,
		.names_pending = from->names_pending,
		.frames_pending = from->frames_pending,
		.samples_pending = from->samples_pending,
		.runtimes = from->runtimes,
	};
	out->event = copy_string(&extractor, from->event);
	for (size_t i = 0; i < extraction.n_stacks && extractor.error == 0; i++)
		check(&extractor, copy_stack(&extractor, &extraction.stacks[i]));
	return extractor.error;
}
