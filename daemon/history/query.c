#include "daemon/history/query.h"

#include "common/cgroup-path.h"
#include "common/clock.h"
#include "common/text.h"
#include "daemon/history/frame-table.h"

/* Summed over all distinct stacks. */
#define STACK_FRAMES_MAX (64 * 1024 * 1024)

/* What a segment's task becomes when the filter excludes it. */
#define TASK_EXCLUDED UINT32_MAX

/* Most of a segment's stacks differ only in a leaf address or a process that the answer does not tell apart. */
struct stack_key {
	uint32_t task, leaf_frame; /* the profile's */
	uint32_t caller;           /* the segment's */
};

DEFINE_HASH(stack_hash, struct stack_key, uint32_t);

/* The tables hold the profile's ids plus one, so that 0 means not translated yet. */
struct builder {
	const struct query *query;
	struct profile *profile;
	struct ancestor_vec holders; /* of the filter's pids */
	struct frame_table frames;
	struct digest_hash stack_ids;

	const struct segment *segment;
	struct u32_vec segment_images, segment_tasks;
	struct stack_hash segment_stacks;
};

static void builder_done(struct builder *builder)
{
	ancestor_vec_done(&builder->holders);
	frame_table_done(&builder->frames);
	digest_hash_done(&builder->stack_ids);
	u32_vec_done(&builder->segment_images);
	u32_vec_done(&builder->segment_tasks);
	stack_hash_done(&builder->segment_stacks);
}

/* An ancestor that ended long ago is not the process that has its pid now. */
static bool is_wanted_parent(const struct builder *builder, struct ancestor ancestor)
{
	bool pid_has_holder = false;

	if (!id_list_has(&builder->query->filter.pids, ancestor.pid))
		return false;
	VEC_FOREACH(holder, &builder->holders) {
		if (holder->serial == ancestor.serial)
			return true;
		pid_has_holder |= holder->pid == ancestor.pid;
	}
	return !pid_has_holder || ancestor.serial == 0;
}

static bool is_wanted_child(const struct builder *builder, const struct identity *identity)
{
	if (builder->query->filter.children && identity)
		VEC_FOREACH(ancestor, &identity->ancestors)
			if (is_wanted_parent(builder, *ancestor))
				return true;
	return false;
}

/* The kernel cuts names short, so a longer one matches what is left of it. So does a name as profctl shows it. */
static bool name_matches(const char *name, const char *wanted)
{
	char shown[TEXT_ESCAPED_SIZE(TASK_NAME_SIZE)];

	text_escape(name, shown);
	return strncmp(name, wanted, TASK_NAME_SIZE - 1) == 0 || streq(shown, wanted);
}

static const char *cgroup_of(const struct task *task)
{
	return task->cgroup && task->cgroup->path ? task->cgroup->path : "";
}

static bool cgroup_matches(const char *path, const struct filter *filter)
{
	return (!*filter->unit || cgroup_path_is_in_unit(path, filter->unit)) &&
	       (!*filter->cgroup || (*path && cgroup_path_is_under(path, filter->cgroup))) &&
	       (!*filter->container || startswith(cgroup_path_container(path).text, filter->container));
}

static bool task_matches(const struct builder *builder, const struct task *task)
{
	const struct filter *filter = &builder->query->filter;

	if (filter->pids.n > 0 && !id_list_has(&filter->pids, task->pid) && !is_wanted_child(builder, task->identity))
		return false;
	if ((filter->tids.n > 0 && !id_list_has(&filter->tids, task->tid)) || !cgroup_matches(cgroup_of(task), filter))
		return false;
	if (filter->has_uid && identity_uid(task->identity, task->uid) != filter->uid)
		return false;
	return !*filter->comm || name_matches(task->process_name, filter->comm) ||
	       name_matches(task->thread_name, filter->comm);
}

static int add_task(struct profile *profile, const struct task *task, enum detail detail, uint32_t *ret_id)
{
	const struct identity *identity = task->identity ?: &(struct identity){};
	uint32_t uid = identity_uid(identity, task->uid);
	struct cgroup_name unit, container;
	char uid_text[16] = "";
	struct profile_task added = {};
	int r = profile_add_string(profile, *task->process_name ? task->process_name : UNKNOWN_NAME,
				   &added.process_name);

	if (detail == DETAIL_NAMES)
		return r ?: profile_add_task(profile, added, ret_id);

	added.process_serial = identity->serial;
	if ((int32_t)task->pid > 0) {
		added.pid = task->pid;
		added.tid = task->tid;
	}
	if (uid != UID_UNKNOWN)
		snprintf(uid_text, sizeof(uid_text), "%u", uid);
	r = r ?: profile_add_string(profile, uid_text, &added.uid);
	unit = cgroup_path_unit(cgroup_of(task));
	container = cgroup_path_container(cgroup_of(task));
	r = r ?: profile_add_string(profile, *task->thread_name ? task->thread_name : UNKNOWN_NAME, &added.thread_name);
	r = r ?: profile_add_string(profile, identity->executable ?: "", &added.executable);
	r = r ?: profile_add_string(profile, identity->command_line ?: "", &added.command_line);
	r = r ?: profile_add_string(profile, unit.text, &added.unit);
	r = r ?: profile_add_string(profile, container.text, &added.container);
	return r ?: profile_add_task(profile, added, ret_id);
}

static int translate_node(struct builder *builder, const struct stack_node *node, uint32_t *ret_frame)
{
	return frame_table_translate(&builder->frames, builder->segment_images.items[node->image], node->site,
				     ret_frame);
}

/* Several segments can hold the same stack. */
static int add_stack(struct builder *builder, uint32_t task, uint32_t segment_stack, uint32_t *ret_id_plus_one)
{
	struct profile *profile = builder->profile;
	struct u32_vec *frames = &profile->stack_frames;
	struct profile_stack stack = { .task = task, .first = (uint32_t)frames->n };
	uint32_t frame, *id;

	if (frames->n > STACK_FRAMES_MAX)
		return -E2BIG;
	for (uint32_t next = segment_stack; next != 0;) {
		const struct stack_node *node = segment_node(builder->segment, next);

		if (translate_node(builder, node, &frame) < 0 || profile_push_frame(profile, frame) < 0)
			return -ENOMEM;
		next = node->caller;
	}
	stack.depth = (uint32_t)frames->n - stack.first;

	id = digest_hash_ensure(&builder->stack_ids,
				digest_extend((struct digest){ .low = task }, frames->items + stack.first,
					      stack.depth * sizeof(frame)));
	if (!id || (*id == 0 && profile_stack_vec_push(&profile->stacks, stack) < 0))
		return -ENOMEM;
	if (*id == 0)
		*id = (uint32_t)profile->stacks.n;
	else
		frames->n = stack.first;
	*ret_id_plus_one = *id;
	return 0;
}

static int add_row(struct builder *builder, const struct row *row)
{
	const struct task *original = &builder->segment->tasks.items[row->key.task];
	uint32_t *task = &builder->segment_tasks.items[row->key.task], *stack, leaf_frame;
	const struct stack_node *leaf = segment_node(builder->segment, row->key.stack);
	int r;

	if (*task == 0 && !task_matches(builder, original))
		*task = TASK_EXCLUDED;
	if (*task == TASK_EXCLUDED)
		return 0;
	if (*task == 0) {
		if (add_task(builder->profile, original, builder->query->detail, task) < 0)
			return -ENOMEM;
		++*task;
	}

	if (translate_node(builder, leaf, &leaf_frame) < 0)
		return -ENOMEM;
	stack = stack_hash_ensure(&builder->segment_stacks, (struct stack_key){ *task, leaf_frame, leaf->caller });
	r = !stack ? -ENOMEM : *stack == 0 ? add_stack(builder, *task - 1, row->key.stack, stack) : 0;
	if (r < 0)
		return r;
	builder->profile->stacks.items[*stack - 1].samples += row->samples;
	builder->profile->stacks.items[*stack - 1].weight += row->weight;
	return 0;
}

static int list_images(struct builder *builder, const struct segment *segment)
{
	builder->segment_images.n = 0;
	for (size_t id = 0; id <= segment->images.n; id++) {
		uint32_t index;

		if (frame_table_add_image(&builder->frames, id == 0 ? NULL : segment->images.items[id - 1], &index) <
			    0 ||
		    u32_vec_push(&builder->segment_images, index) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int fill_with_zeroes(struct u32_vec *vec, size_t n)
{
	vec->n = 0;
	if (u32_vec_reserve(vec, n + 1) < 0)
		return -ENOMEM;
	vec->n = n;
	memset(vec->items, 0, n * sizeof(*vec->items));
	return 0;
}

static int add_segment(struct builder *builder, const struct segment *segment, uint32_t first_second)
{
	const struct query *query = builder->query;
	struct profile *profile = builder->profile;
	int r = list_images(builder, segment) ?: fill_with_zeroes(&builder->segment_tasks, segment->tasks.n);

	builder->segment = segment;
	stack_hash_done(&builder->segment_stacks);
	HASH_FOREACH(slot, &segment->tallies)
		if (slot->key >= first_second) {
			profile->samples_taken += slot->value.taken;
			profile->samples_lost += slot->value.lost;
			profile->samples_throttled += slot->value.throttled;
		}
	VEC_FOREACH(row, &segment->rows)
		if (r == 0 && row->key.second >= first_second && row->key.event == query->event_index &&
		    (!query->filter.has_cpus || cpuset_has(&query->filter.cpus, row->key.cpu)))
			r = add_row(builder, row);
	return r;
}

/* An event that keeps a frequency has no period of its own, so the mean stands in. A group's member is only counted. */
static uint64_t nominal_period(const struct query *query, const struct profile *profile)
{
	uint64_t samples = 0, weight = 0;

	if (query->event->leader != query->event_index && !profile->weighs_time)
		return 1;
	if (event_fixed_period(query->event) > 0)
		return event_fixed_period(query->event);
	VEC_FOREACH(stack, &profile->stacks) {
		samples += stack->samples;
		weight += stack->weight;
	}
	return samples > 0 ? MAX(weight / samples, 1) : 1;
}

int history_query(const struct history *history, const struct query *query, struct profile *profile)
{
	_cleanup_(builder_done) struct builder builder = {
		.query = query,
		.profile = profile,
		.frames = { .profile = profile, .with_addresses = query->detail == DETAIL_ADDRESSES }
	};
	uint64_t begin_ns = MAX(query->begin_ns / NS_PER_S * NS_PER_S, history->begin_ns);
	uint32_t first_second = (uint32_t)(begin_ns / NS_PER_S);
	int r = profile_add_string(profile, query->event->name, &profile->event);

	for (size_t i = 0; query->filter.children && i < query->filter.pids.n; i++)
		r = r ?: machine_list_holders(query->machine, query->filter.pids.ids[i], begin_ns, &builder.holders);
	VEC_FOREACH(segment, &history->segments)
		if (r == 0 && segment->last_second >= first_second)
			r = add_segment(&builder, segment, first_second);
	profile->weighs_time = event_is_clock(query->event);
	profile->period = nominal_period(query, profile);
	profile->duration_ns = ns_minus(query->end_ns, begin_ns);
	profile->begin_wall_ns = query->has_wall_clock ? monotonic_to_wall_ns(begin_ns) : 0;
	return r;
}
