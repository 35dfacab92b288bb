#include "common/cgroup-path.h"
#include "daemon/query/folding.h"
#include "daemon/query/frame-table.h"
#include "daemon/query/scan.h"

/* profctl accepts this much. The frames are summed over all distinct stacks, and include the inlined ones. */
#define STACK_FRAMES_MAX (64 * 1024 * 1024)
#define STACKS_MAX (2 * 1024 * 1024)

#define SLICE_FRAMES (64 * 1024)

/* A brief answer merges processes of one name beyond this many stacks, or samples in one block. */
#define BRIEF_STACKS_MAX 16384
#define BRIEF_SAMPLES_MAX 100000

struct task_total {
	uint64_t samples, weight;
	uint32_t program; /* the task that stands for all of its name, plus one */
};

/* Blocks list their stacks in order, so adding up by those first spares a cache miss for each. */
struct subtotal {
	uint32_t task_id;
	uint64_t samples, weight;
};

DEFINE_VEC(fold_state_vec, struct fold_state);
DEFINE_VEC(subtotal_vec, struct subtotal);
DEFINE_VEC(task_total_vec, struct task_total);

/* Ids are the profile's indexes plus one, so that 0 means not translated yet. Until the end, a stack's `first` is its
 * path. */
struct builder {
	const struct query *query;
	struct profile *profile;
	struct late_names late_names;
	struct frame_table frames;
	struct stack_tree paths;           /* a node's site is the profile's frame, and its image is the path's depth */
	struct u32_vec last_uses;          /* by path, its latest stack: most paths are only ever seen under one task */
	struct fold_state_vec fold_states; /* by path. It ends where the rest are zeroed, so mostly it is empty. */
	size_t n_stack_frames;
	struct index_hash stack_ids;
	struct task_total_vec totals; /* by task */
	struct digest_hash command_line_ids;
	bool merges;
	int error; /* where it could not be returned */

	const struct segment *segment;
	struct u32_vec task_ids, image_ids;
	struct stack_map stacks;
	bool has_begun_stacks;         /* a part that has no stack of the query's is spared that */
	struct subtotal_vec subtotals; /* once processes are merged */
	struct u32_vec subtotal_ids;   /* by the segment's stack; most of those are only callers, and have none */
};

static void builder_done(struct builder *builder)
{
	frame_table_done(&builder->frames);
	late_names_done(&builder->late_names);
	stack_tree_done(&builder->paths);
	u32_vec_done(&builder->last_uses);
	fold_state_vec_done(&builder->fold_states);
	index_hash_done(&builder->stack_ids);
	task_total_vec_done(&builder->totals);
	digest_hash_done(&builder->command_line_ids);
	u32_vec_done(&builder->task_ids);
	u32_vec_done(&builder->image_ids);
	stack_map_done(&builder->stacks);
	subtotal_vec_done(&builder->subtotals);
	u32_vec_done(&builder->subtotal_ids);
}

static void begin_part(void *userdata, const struct segment *segment, bool is_stored)
{
	struct builder *builder = userdata;

	builder->segment = segment;
	builder->has_begun_stacks = false;
	builder->task_ids.n = 0;
	builder->image_ids.n = 0;
	builder->subtotals.n = 0;
	builder->subtotal_ids.n = 0;
	if (is_stored)
		frame_table_forget_images(&builder->frames);
}

/* Stored history may have whole ones. Each is masked once, since all of a process's threads have it. */
static int add_command_line(struct builder *builder, const char *text, uint32_t *ret_index)
{
	uint32_t *id = digest_hash_ensure(&builder->command_line_ids, digest_of(text, strlen(text)));
	_cleanup_free_ char *shown = NULL;
	int r;

	if (!id)
		return -ENOMEM;
	if (*id != 0) {
		*ret_index = *id - 1;
		return 0;
	}
	shown = command_line_reformat(text, builder->query->command_lines);
	if (!shown)
		return -ENOMEM;
	r = profile_add_string(builder->profile, shown, ret_index);
	if (r < 0)
		return r;
	*id = *ret_index + 1;
	return 0;
}

static const char *name_or_unknown(const char *name)
{
	return *name ? name : UNKNOWN_NAME;
}

static int describe_task(struct builder *builder, const struct task *task, struct profile_task *out)
{
	const struct identity *identity = task->identity ?: &(struct identity){};
	struct cgroup_name unit = cgroup_path_unit(task_cgroup_path(task));
	struct cgroup_name container = cgroup_path_container(task_cgroup_path(task));
	uint32_t uid = identity_uid(identity, task->uid);
	char uid_text[16] = "";
	const struct {
		const char *text;
		uint32_t *index;
	} texts[] = {
		{ uid_text, &out->uid },
		{ task->merged ? MERGED_NAME : name_or_unknown(task->thread_name), &out->thread_name },
		{ identity->executable ?: "", &out->executable },
		{ unit.text, &out->unit },
		{ container.text, &out->container },
	};

	out->merged = task->merged;
	if ((int32_t)task->pid > 0) {
		out->pid = task->pid;
		out->tid = task->tid;
	}
	if (uid != UID_UNKNOWN)
		snprintf(uid_text, sizeof(uid_text), "%u", uid);
	ARRAY_FOREACH(each, texts) {
		int r = profile_add_string(builder->profile, each->text, each->index);

		if (r < 0)
			return r;
	}
	return add_command_line(builder, identity->command_line ?: "", &out->command_line);
}

static int add_reason(struct builder *builder, enum wait_reason reason, struct profile_task *out)
{
	int r = frame_table_add_wait(&builder->frames, reason);

	if (r < 0)
		return r;
	return profile_add_string(builder->profile, wait_reason_name(reason), &out->wait);
}

/* This and the next two return an id, or 0 without memory. */
static uint32_t add_task(struct builder *builder, struct scan *scan, uint32_t index)
{
	const struct task *task = scan_task(scan, index);
	struct profile *profile = builder->profile;
	struct profile_task added = {};
	uint32_t added_index;

	if (u32_vec_extend_to(&builder->task_ids, index + 1) < 0)
		return 0;
	if (profile_add_string(profile, name_or_unknown(task->process_name), &added.process_name) < 0)
		return 0;
	if (task->wait_reason != WAIT_NONE && add_reason(builder, task->wait_reason, &added) < 0)
		return 0;
	if (builder->query->detail != DETAIL_NAMES) {
		added.process_serial = scan_process_serial(scan, index);
		if (describe_task(builder, task, &added) < 0)
			return 0;
	}
	if (profile_add_task(profile, added, &added_index) < 0)
		return 0;
	if (task_total_vec_extend_to(&builder->totals, added_index + 1) < 0)
		return 0;
	builder->task_ids.items[index] = added_index + 1;
	return added_index + 1;
}

static uint32_t task_id_of(struct builder *builder, struct scan *scan, uint32_t index)
{
	if (index < builder->task_ids.n && builder->task_ids.items[index] != 0)
		return builder->task_ids.items[index];
	return add_task(builder, scan, index);
}

static uint32_t program_id_of(struct builder *builder, uint32_t task)
{
	uint32_t *id = &builder->totals.items[task].program, index;
	struct profile *profile = builder->profile;
	struct profile_task program = {
		.process_name = profile->tasks.items[task].process_name,
		.wait = profile->tasks.items[task].wait,
		.n_processes = 1,
	};

	if (*id == 0 && profile_add_task(profile, program, &index) == 0)
		*id = index + 1;
	return *id;
}

static uint32_t depth_of(const struct builder *builder, uint32_t path)
{
	return path == 0 ? 0 : stack_tree_node(&builder->paths, path)->image;
}

static uint32_t intern_path(struct builder *builder, uint32_t caller, uint32_t frame)
{
	uint32_t depth = depth_of(builder, caller);

	for (uint32_t next = frame + 1; next != 0; next = builder->profile->frames.items[next - 1].inlined_into)
		depth++;
	return stack_tree_intern(&builder->paths, (struct stack_node){ caller, depth, frame });
}

/* Even the depth of a kernel stack says where the kernel was. */
static uint32_t extend_into_hidden_kernel(struct builder *builder, uint32_t caller)
{
	uint32_t frame;

	if (frame_table_hide_kernel(&builder->frames, &frame) < 0)
		return 0;
	if (caller != 0 && stack_tree_node(&builder->paths, caller)->site == frame)
		return caller;
	return intern_path(builder, caller, frame);
}

static uint32_t extend_by_calls(struct builder *builder, uint32_t caller, const struct image *image, uint32_t image_id,
				uint32_t place_id)
{
	struct place place = image->places.items[place_id - 1];
	uint32_t frame = frame_table_add_call(&builder->frames, image_id, place);

	if (place.caller != 0) {
		caller = extend_by_calls(builder, caller, image, image_id, place.caller);
		if (caller == 0)
			return 0;
	}
	return frame == 0 ? 0 : intern_path(builder, caller, frame - 1);
}

/* The site's place if a language's function is inlined there, or 0. */
static uint32_t inlined_call_at(const struct image *image, uint32_t site)
{
	uint32_t place = image && image->kind == IMAGE_LANGUAGE ? image->sites.items[site].place : 0;

	return place != 0 && image->places.items[place - 1].caller != 0 ? place : 0;
}

static uint32_t extend_by_frame(struct builder *builder, uint32_t caller, const struct stack_node *node, enum fold fold)
{
	const struct image *image = segment_image(builder->segment, node->image);
	uint32_t *image_id = &builder->image_ids.items[node->image], frame;

	if (builder->query->viewer.is_restricted && image && image->kind == IMAGE_KERNEL)
		return extend_into_hidden_kernel(builder, caller);
	if (*image_id == 0)
		*image_id = frame_table_add_image(&builder->frames, image);
	if (*image_id != 0 && inlined_call_at(image, node->site) != 0)
		return extend_by_calls(builder, caller, image, *image_id, inlined_call_at(image, node->site));
	if (*image_id == 0 || frame_table_translate(&builder->frames, *image_id, node->site, &frame) < 0)
		return 0;
	while (fold == FOLD_INLINED && builder->profile->frames.items[frame].inlined_into != 0)
		frame = builder->profile->frames.items[frame].inlined_into - 1;
	return intern_path(builder, caller, frame);
}

static uint32_t extend_path(void *userdata, uint32_t caller, const struct stack_node *node)
{
	struct builder *builder = userdata;
	const struct image *image = segment_image(builder->segment, node->image);
	struct fold_state_vec *states = &builder->fold_states;
	struct fold_state state = caller < states->n ? states->items[caller] : (struct fold_state){};
	enum fold fold = FOLD_NOTHING;
	uint32_t path;

	if (!builder->query->filter.is_native)
		fold = fold_step(&state, image, node->site);
	if (fold == FOLD_ALL)
		return caller;
	path = extend_by_frame(builder, caller, node, fold);
	if (path == 0 || state.runtime == 0)
		return path;
	if (fold_state_vec_extend_to(states, path + 1) < 0)
		return 0;
	states->items[path] = state;
	return path;
}

static int count_task(void *userdata, struct scan *scan, uint32_t task, const struct scan_count *count)
{
	struct builder *builder = userdata;
	uint32_t id = task_id_of(builder, scan, task);

	if (id == 0)
		return -ENOMEM;
	builder->totals.items[id - 1].samples += count->samples;
	builder->totals.items[id - 1].weight += count->weight;
	return 0;
}

/* An answer that is too large is refused here, as soon as that is certain. */
static int add_stack(struct builder *builder, uint32_t task, uint32_t path, uint32_t *ret_id)
{
	struct profile_stack_vec *stacks = &builder->profile->stacks;

	builder->n_stack_frames += depth_of(builder, path) + (builder->profile->tasks.items[task].wait != 0);
	if (stacks->n == STACKS_MAX || builder->n_stack_frames > STACK_FRAMES_MAX)
		return -E2BIG;
	if (profile_stack_vec_push(stacks, (struct profile_stack){ .task = task, .first = path }) < 0)
		return -ENOMEM;
	*ret_id = (uint32_t)stacks->n;
	return 0;
}

/* Makes the task's stack the path's last use. The table has only the stacks that have had to give that up. */
static int find_stack(struct builder *builder, uint32_t task, uint32_t path)
{
	uint32_t *last_use, last_task;
	const uint32_t *known;

	if (u32_vec_extend_to(&builder->last_uses, path + 1) < 0)
		return -ENOMEM;
	last_use = &builder->last_uses.items[path];
	if (*last_use == 0)
		return add_stack(builder, task, path, last_use);
	last_task = builder->profile->stacks.items[*last_use - 1].task;
	if (last_task == task)
		return 0;

	if (index_hash_put(&builder->stack_ids, pair_key(last_task, path), *last_use) < 0)
		return -ENOMEM;
	known = index_hash_get(&builder->stack_ids, pair_key(task, path));
	if (!known)
		return add_stack(builder, task, path, last_use);
	*last_use = *known;
	return 0;
}

static int add_to_stack(struct builder *builder, uint32_t task_id, uint32_t path, uint64_t samples, uint64_t weight)
{
	struct profile_stack *stack;
	int r;

	if (task_id == 0 || path == 0)
		return -ENOMEM;
	r = find_stack(builder, task_id - 1, path);
	if (r < 0)
		return r;
	stack = &builder->profile->stacks.items[builder->last_uses.items[path] - 1];
	stack->samples += samples;
	stack->weight += weight;
	return 0;
}

static bool may_merge(const struct builder *builder)
{
	return builder->query->is_brief && builder->query->detail != DETAIL_NAMES;
}

static int begin_merging(struct builder *builder)
{
	_cleanup_(profile_stack_vec_done) struct profile_stack_vec stacks =
		TAKE(builder->profile->stacks, (struct profile_stack_vec){});

	builder->merges = true;
	builder->last_uses.n = 0;
	builder->n_stack_frames = 0;
	index_hash_done(&builder->stack_ids);
	VEC_FOREACH(stack, &stacks) {
		uint32_t program_id = program_id_of(builder, stack->task);
		int r = add_to_stack(builder, program_id, stack->first, stack->samples, stack->weight);

		if (r < 0)
			return r;
	}
	return 0;
}

static struct subtotal *subtotal_of(const struct builder *builder, uint32_t stack)
{
	return &builder->subtotals.items[builder->subtotal_ids.items[stack] - 1];
}

static int add_subtotal(struct builder *builder, uint32_t stack)
{
	struct subtotal *kept = subtotal_of(builder, stack), subtotal = *kept;
	uint32_t path;

	if (subtotal.samples == 0)
		return 0;
	*kept = (struct subtotal){};
	path = stack_map_get(&builder->stacks, stack);
	return add_to_stack(builder, subtotal.task_id, path, subtotal.samples, subtotal.weight);
}

static int count_by_program(struct builder *builder, uint32_t task, uint32_t stack, uint64_t samples, uint64_t weight)
{
	uint32_t program_id = builder->totals.items[task].program ?: program_id_of(builder, task);
	int r = u32_vec_extend_to(&builder->subtotal_ids, builder->segment->stacks.nodes.n + 1);
	struct subtotal *subtotal;

	if (r < 0)
		return r;
	if (builder->subtotal_ids.items[stack] == 0) {
		if (subtotal_vec_push(&builder->subtotals, (struct subtotal){}) < 0)
			return -ENOMEM;
		builder->subtotal_ids.items[stack] = (uint32_t)builder->subtotals.n;
	}
	subtotal = subtotal_of(builder, stack);
	if (subtotal->task_id != program_id)
		r = add_subtotal(builder, stack);
	*subtotal = (struct subtotal){ program_id, subtotal->samples + samples, subtotal->weight + weight };
	return r;
}

static int begin_stacks(struct builder *builder)
{
	int r = u32_vec_extend_to(&builder->image_ids, builder->segment->images.n + 1);

	if (r < 0)
		return r;
	builder->has_begun_stacks = true;
	return stack_map_begin(&builder->stacks, &builder->segment->stacks);
}

static int count_stack(void *userdata, struct scan *scan, uint32_t task, uint32_t stack, uint64_t samples,
		       uint64_t weight)
{
	struct builder *builder = userdata;
	uint32_t task_id = task_id_of(builder, scan, task);
	int r;

	if (task_id == 0)
		return -ENOMEM;
	if (!builder->has_begun_stacks) {
		r = begin_stacks(builder);
		if (r < 0)
			return r;
	}
	if (builder->merges)
		return count_by_program(builder, task_id - 1, stack, samples, weight);
	r = add_to_stack(builder, task_id, stack_map_get(&builder->stacks, stack), samples, weight);
	if (r == 0 && builder->profile->stacks.n > BRIEF_STACKS_MAX && may_merge(builder))
		return begin_merging(builder);
	return r;
}

static int end_part(void *userdata)
{
	struct builder *builder = userdata;
	int r = 0;

	for (uint32_t stack = 1; stack < builder->subtotal_ids.n && r == 0; stack++)
		if (builder->subtotal_ids.items[stack] != 0)
			r = add_subtotal(builder, stack);
	return r;
}

static bool needs_rows(void *userdata, const struct span *span, uint64_t n_samples)
{
	struct builder *builder = userdata;

	if (builder->query->has_no_stacks)
		return false;
	if (!builder->merges && n_samples > BRIEF_SAMPLES_MAX && may_merge(builder))
		builder->error = begin_merging(builder);
	return !builder->merges && builder->query->detail != DETAIL_NAMES;
}

/* Lists the tasks' totals, and tells each program how many processes it stands for, or which one. */
static int finish_merging(struct builder *builder)
{
	_cleanup_(digest_hash_done) struct digest_hash seen = {};
	struct profile *profile = builder->profile;

	for (uint32_t i = 0; i < builder->totals.n; i++)
		if (builder->totals.items[i].samples > 0 && program_id_of(builder, i) == 0)
			return -ENOMEM;
	VEC_FOREACH(task, &profile->tasks)
		task->n_processes = 0;
	for (uint32_t i = 0; i < builder->totals.n; i++) {
		const struct task_total *total = &builder->totals.items[i];
		const struct profile_task *task = &profile->tasks.items[i];
		struct profile_stack listed = { .task = i, .samples = total->samples, .weight = total->weight };
		struct profile_task *program;
		uint32_t *is_counted;

		if (total->samples == 0)
			continue;
		program = &profile->tasks.items[total->program - 1];
		is_counted = digest_hash_ensure(
			&seen, (struct digest){ task->process_serial, pair_key(total->program, task->pid) });
		if (!is_counted || profile_stack_vec_push(&profile->task_totals, listed) < 0)
			return -ENOMEM;
		if (!*is_counted)
			program->n_processes++;
		*is_counted = true;
		program->merged |= task->merged & MERGED_PROCESSES;
		program->pid = program->n_processes == 1 ? task->pid : 0;
		program->process_serial = program->n_processes == 1 ? task->process_serial : 0;
	}
	return 0;
}

/* Appends it to the profile's stacks. */
static int spell_out_stack(struct builder *builder, struct profile_stack stack)
{
	struct profile *profile = builder->profile;
	enum wait_reason reason = profile_task_reason(profile, &profile->tasks.items[stack.task]);
	uint32_t path = stack.first;

	stack.first = (uint32_t)profile->stack_frames.n;
	stack.depth = depth_of(builder, path);
	if (reason != WAIT_NONE) {
		if (profile_push_frame(profile, builder->frames.wait_frames[reason] - 1) < 0)
			return -ENOMEM;
		stack.depth++;
	}
	for (; path != 0; path = stack_tree_node(&builder->paths, path)->caller)
		if (profile_push_frame(profile, stack_tree_node(&builder->paths, path)->site) < 0)
			return -ENOMEM;
	assert(profile->stack_frames.n == stack.first + stack.depth);
	return profile_stack_vec_push(&profile->stacks, stack);
}

/* A sink without a function leaves all of them in the profile. */
static int spell_out_stacks(struct builder *builder, struct slice_sink sink)
{
	struct profile *profile = builder->profile;
	_cleanup_(profile_stack_vec_done) struct profile_stack_vec stacks =
		TAKE(profile->stacks, (struct profile_stack_vec){});
	_cleanup_(profile_stack_vec_done) struct profile_stack_vec task_totals =
		TAKE(profile->task_totals, (struct profile_stack_vec){});
	int r;

	VEC_FOREACH(stack, &stacks) {
		if (sink.take && profile->stack_frames.n >= SLICE_FRAMES) {
			r = sink.take(profile, sink.userdata);
			if (r < 0)
				return r;
			profile->stacks.n = 0;
			profile->stack_frames.n = 0;
		}
		r = spell_out_stack(builder, *stack);
		if (r < 0)
			return r;
	}
	profile->task_totals = TAKE(task_totals, (struct profile_stack_vec){});
	return 0;
}

/* An event that keeps a frequency has no period of its own, so the mean stands in. */
static uint64_t mean_period(const struct profile *profile)
{
	uint64_t samples = 0, weight = 0;

	VEC_FOREACH(stack, &profile->stacks) {
		samples += stack->samples;
		weight += stack->weight;
	}
	return samples > 0 ? MAX(weight / samples, 1) : 1;
}

static int count_all(struct builder *builder, struct period *period, struct tally *tally)
{
	bool has_stacks = !builder->query->has_no_stacks;
	const struct scan_visitor visitor = {
		.begin_part = begin_part,
		.end_part = end_part,
		.count_task = count_task,
		.count_stack = has_stacks ? count_stack : NULL,
		.needs_rows = needs_rows,
		.userdata = builder,
	};
	int r = profile_add_string(builder->profile, period->event.name, &builder->profile->event);

	if (r < 0)
		return r;
	if (period->store.db && builder->query->archive->report.has_late_names)
		builder->frames.late_names = &builder->late_names;
	r = scan_period(period, &visitor, tally);
	if (r < 0)
		return r;
	if (builder->error < 0 || (has_stacks && !builder->merges))
		return builder->error;
	return finish_merging(builder);
}

int query_profile_in_slices(const struct query *query, struct profile *profile, struct slice_sink sink,
			    struct complaint *why)
{
	_cleanup_(period_done) struct period period = {};
	_cleanup_(builder_done) struct builder builder = {
		.query = query,
		.profile = profile,
		.late_names.store = &period.store,
		.frames = { .profile = profile, .with_addresses = query->detail == DETAIL_ADDRESSES },
	};
	struct tally tally = {};
	int r;

	stack_map_init(&builder.stacks, extend_path, &builder);
	r = period_open(&period, query, why);
	if (r < 0)
		return r;
	r = count_all(&builder, &period, &tally);
	if (r < 0)
		return r;

	profile->measure = period.event.measure;
	profile->period = period.event.period ?: mean_period(profile);
	profile->coverage = period.coverage;
	profile->samples_taken = tally.taken;
	profile->samples_lost = tally.lost;
	profile->samples_throttled = tally.throttled;
	profile->names_pending = query->n_names_pending;
	profile->samples_pending = query->n_samples_pending;
	return spell_out_stacks(&builder, sink);
}

int query_profile(const struct query *query, struct profile *profile, struct complaint *why)
{
	return query_profile_in_slices(query, profile, (struct slice_sink){}, why);
}
