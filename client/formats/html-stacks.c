#include "client/formats/html-stacks.h"

/* More processes of one name share a box, since a build's thousand compilers would each be too thin to read. */
#define PROCESSES_APART_MAX 8

struct stack_ref {
	uint32_t source, stack;
	uint64_t box; /* the label of its process's name, and the pid if that has a box of its own */
};

DEFINE_VEC(stack_ref_vec, struct stack_ref);

void stack_table_init(struct stack_table *table, const struct profile *const *compared)
{
	*table = (struct stack_table){};
	call_walk_init(&table->walk, (struct call_style){ .is_tagged = true, .compared = compared });
}

void stack_table_done(struct stack_table *table)
{
	call_walk_done(&table->walk);
	strtab_done(&table->files);
	site_vec_done(&table->sites);
	digest_hash_done(&table->site_ids);
	ARRAY_FOREACH(sites, table->frame_sites)
		u32_vec_done(sites);
	index_hash_done(&table->known_pids);
	index_hash_done(&table->n_pids);
}

static int add_site(struct stack_table *table, size_t index, const struct profile_frame *frame)
{
	const struct call_source *source = &table->walk.sources[index];
	const char *file = profile_string(source->profile, source->profile->functions.items[frame->function].file);
	struct site site = { .label = source->function_labels.items[frame->function], .line = frame->line };
	uint32_t *id;

	if (strtab_add(&table->files, file, &site.file) < 0)
		return -ENOMEM;
	id = digest_hash_ensure(&table->site_ids, digest_of(&site, sizeof(site)));
	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		if (site_vec_push(&table->sites, site) < 0)
			return -ENOMEM;
		*id = (uint32_t)table->sites.n;
	}
	return u32_vec_push(&table->frame_sites[index], *id - 1);
}

static int count_process(struct stack_table *table, uint32_t label, uint32_t pid)
{
	uint32_t *is_known = index_hash_ensure(&table->known_pids, pair_key(label, pid));
	uint32_t *n_pids = index_hash_ensure(&table->n_pids, label);

	if (!is_known || !n_pids)
		return -ENOMEM;
	*n_pids += !*is_known;
	*is_known = true;
	return 0;
}

int stack_table_add(struct stack_table *table, const struct profile *profile, size_t column)
{
	size_t index = table->walk.n_sources;

	table->has_merged_tasks |= profile->task_totals.n > 0;
	if (call_walk_add(&table->walk, profile, column) < 0)
		return -ENOMEM;
	VEC_FOREACH(frame, &profile->frames)
		if (add_site(table, index, frame) < 0)
			return -ENOMEM;
	for (size_t i = 0; i < profile->tasks.n; i++)
		if (count_process(table, table->walk.sources[index].task_labels.items[i], profile->tasks.items[i].pid) <
		    0)
			return -ENOMEM;
	return 0;
}

/* The pid, if the task's process has a box of its own, or else 0. The sides of a comparison meet by name. */
static uint32_t box_pid(const struct stack_table *table, const struct call_source *source, size_t task)
{
	const uint32_t *n_pids = index_hash_get(&table->n_pids, source->task_labels.items[task]);

	if (table->walk.style.compared || table->has_merged_tasks || !n_pids || *n_pids > PROCESSES_APART_MAX)
		return 0;
	return source->profile->tasks.items[task].pid;
}

json_t *stack_table_labels(const struct stack_table *table)
{
	_cleanup_(json_decrefp) json_t *labels = json_pack("[[s, s, s]]", "all", "p", "");

	for (uint32_t id = 1; id < strtab_count(&table->walk.labels); id++) {
		struct call_label label = call_label_of(&table->walk.labels, id);
		char kind = (char)label.kind;
		json_t *row = json_pack("[s#, s#, s]", label.name, label.name_length, &kind, 1, label.image);

		if (json_array_append_new(labels, row) < 0)
			return NULL;
	}
	return TAKE_PTR(labels);
}

json_t *stack_table_files(const struct stack_table *table)
{
	_cleanup_(json_decrefp) json_t *files = json_array();

	for (uint32_t id = 0; id < strtab_count(&table->files); id++)
		if (json_array_append_new(files, json_string(strtab_get(&table->files, id))) < 0)
			return NULL;
	return TAKE_PTR(files);
}

/* Without its command line, which can hold secrets: a page is made to be passed on. */
static json_t *describe_task(const struct stack_table *table, const struct call_source *source, size_t index)
{
	const struct profile *profile = source->profile;
	const struct profile_task *task = &profile->tasks.items[index];
	const struct profile_task anonymous = { .wait = task->wait };

	if (table->has_merged_tasks)
		task = &anonymous;
	return json_pack("[I, I, I, I, I, I, s, s, s, s]", (json_int_t)source->column,
			 (json_int_t)source->task_labels.items[index], (json_int_t)box_pid(table, source, index),
			 (json_int_t)task->pid, (json_int_t)task->process_serial, (json_int_t)task->tid,
			 profile_string(profile, task->thread_name), profile_string(profile, task->unit),
			 profile_string(profile, task->container), profile_string(profile, task->wait));
}

json_t *stack_table_tasks(const struct stack_table *table, struct stack_run run)
{
	_cleanup_(json_decrefp) json_t *tasks = json_array();

	for (size_t index = run.first; index < run.end; index++) {
		const struct call_source *source = &table->walk.sources[index];

		for (size_t task = 0; task < source->profile->tasks.n; task++)
			if (json_array_append_new(tasks, describe_task(table, source, task)) < 0)
				return NULL;
	}
	return TAKE_PTR(tasks);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	return b == 0 ? a : common_divisor(b, a % b);
}

uint64_t stack_table_step(const struct stack_table *table, struct stack_run run)
{
	uint64_t step = 0;

	for (size_t index = run.first; index < run.end; index++) {
		const struct profile *profile = table->walk.sources[index].profile;

		VEC_FOREACH(stack, &profile->stacks)
			step = common_divisor(stack->weight, step);
		VEC_FOREACH(count, &profile->counts)
			step = common_divisor(count->weight, step);
	}
	return MAX(step, 1);
}

/* A page has millions of these, for which fprintf() would take most of the time. */
static void print_next(uint64_t number, FILE *out)
{
	char text[24], *end = text + sizeof(text), *at = end;

	do {
		*--at = (char)('0' + number % 10);
		number /= 10;
	} while (number > 0);
	*--at = ',';
	fwrite_unlocked(at, 1, (size_t)(end - at), out);
}

void stack_table_print_sites(const struct stack_table *table, FILE *out)
{
	fprintf(out, "[%zu", table->sites.n);
	VEC_FOREACH(site, &table->sites) {
		print_next(site->label, out);
		print_next(site->file, out);
		print_next(site->line, out);
	}
	fputc(']', out);
}

/* A stack as it is read from its outermost frame on. */
struct descent {
	const struct profile *profile;
	const struct profile_stack *stack;
	const uint32_t *frame_sites;
};

static struct descent descent_of(const struct stack_table *table, const struct stack_ref *ref)
{
	const struct profile *profile = table->walk.sources[ref->source].profile;

	return (struct descent){ profile, &profile->stacks.items[ref->stack], table->frame_sites[ref->source].items };
}

static uint32_t site_at(struct descent descent, uint32_t depth)
{
	uint32_t level = descent.stack->depth - 1 - depth;

	return descent.frame_sites[descent.profile->stack_frames.items[descent.stack->first + level]];
}

/* By box and labels, which is all that the tree needs. Lines come last, so that neighbours share more. */
static int compare_stacks(const void *left, const void *right, void *userdata)
{
	const struct stack_table *table = userdata;
	const struct stack_ref *left_ref = left, *right_ref = right;
	struct descent a = descent_of(table, left_ref), b = descent_of(table, right_ref);
	uint32_t n_both = MIN(a.stack->depth, b.stack->depth);
	int by_lines = 0;

	if (left_ref->box != right_ref->box)
		return CMP(left_ref->box, right_ref->box);
	for (uint32_t depth = 0; depth < n_both; depth++) {
		uint32_t site_a = site_at(a, depth), site_b = site_at(b, depth);

		if (site_a == site_b)
			continue;
		if (table->sites.items[site_a].label != table->sites.items[site_b].label)
			return CMP(table->sites.items[site_a].label, table->sites.items[site_b].label);
		if (by_lines == 0)
			by_lines = CMP(site_a, site_b);
	}
	if (a.stack->depth != b.stack->depth)
		return CMP(a.stack->depth, b.stack->depth);
	return by_lines;
}

static void print_frames(struct descent now, struct descent previous, FILE *out)
{
	uint32_t n_shared = 0, n_both = previous.stack ? MIN(now.stack->depth, previous.stack->depth) : 0;

	while (n_shared < n_both && site_at(now, n_shared) == site_at(previous, n_shared))
		n_shared++;
	print_next(n_shared, out);
	print_next(now.stack->depth - n_shared, out);
	for (uint32_t depth = n_shared; depth < now.stack->depth; depth++)
		print_next(site_at(now, depth), out);
}

static void print_count(const struct profile_count *count, uint64_t step, FILE *out)
{
	print_next(count->bucket, out);
	print_next(count->samples, out);
	print_next(count->weight / step, out);
}

static void print_counts(const struct profile *profile, const struct profile_stack *stack, uint64_t step, FILE *out)
{
	size_t n_counts = 0;

	COUNT_FOREACH(count, profile, stack)
		n_counts++;
	print_next(MAX(n_counts, 1), out);
	COUNT_FOREACH(count, profile, stack)
		print_count(count, step, out);
	if (n_counts == 0)
		print_count(&(struct profile_count){ .samples = stack->samples, .weight = stack->weight }, step, out);
}

int stack_table_print_stacks(const struct stack_table *table, struct stack_run run, FILE *out)
{
	_cleanup_(stack_ref_vec_done) struct stack_ref_vec refs = {};
	size_t first_tasks[CALL_PROFILES_MAX] = {}, n_tasks = 0;
	uint64_t step = stack_table_step(table, run);
	struct descent previous = {};

	for (size_t index = run.first; index < run.end; index++) {
		const struct call_source *source = &table->walk.sources[index];

		first_tasks[index] = n_tasks;
		n_tasks += source->profile->tasks.n;
		for (uint32_t stack = 0; stack < source->profile->stacks.n; stack++) {
			uint32_t task = source->profile->stacks.items[stack].task;
			uint64_t box = pair_key(source->task_labels.items[task], box_pid(table, source, task));

			if (stack_ref_vec_push(&refs, (struct stack_ref){ (uint32_t)index, stack, box }) < 0)
				return -ENOMEM;
		}
	}
	if (refs.n > 0)
		qsort_r(refs.items, refs.n, sizeof(struct stack_ref), compare_stacks, (void *)table);

	fprintf(out, "[%zu", refs.n);
	VEC_FOREACH(ref, &refs) {
		struct descent now = descent_of(table, ref);

		/* So the page has no more nodes than numbers, and can size its arrays by those. */
		if (ref > refs.items && ref[-1].box != ref->box)
			previous = (struct descent){};
		print_next(first_tasks[ref->source] + now.stack->task, out);
		print_frames(now, previous, out);
		print_counts(now.profile, now.stack, step, out);
		previous = now;
	}
	fputc(']', out);
	return 0;
}
