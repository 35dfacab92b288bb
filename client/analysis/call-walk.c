#include "client/analysis/call-walk.h"

#include "client/analysis/lasting-name.h"
#include "common/sort.h"

/* Below this, qsort() is quicker than a sort that counts digits. */
#define FEW_ENTRIES 256

void call_walk_init(struct call_walk *walk, struct call_style style)
{
	*walk = (struct call_walk){ .style = style };
}

void call_walk_done(struct call_walk *walk)
{
	strtab_done(&walk->labels);
	ARRAY_FOREACH(source, walk->sources) {
		u32_vec_done(&source->function_labels);
		u32_vec_done(&source->task_labels);
	}
}

/* No name has a tab in it. */
static int add_label(struct call_walk *walk, enum frame_kind kind, const char *name, const char *image,
		     struct u32_vec *labels)
{
	_cleanup_free_ char *label = NULL;
	uint32_t id;
	int r;

	if (walk->style.is_tagged)
		r = asprintf(&label, "%s\t%c%s", name, kind, image);
	else
		r = asprintf(&label, "%s%s", name, frame_kind_suffix(kind));
	if (r < 0)
		return -ENOMEM;
	/* In folded lines, a semicolon separates frames. */
	if (!walk->style.is_tagged)
		for (char *separator = strchr(label, ';'); separator; separator = strchr(separator, ';'))
			*separator = ':';
	r = strtab_add(&walk->labels, label, &id);
	if (r < 0)
		return r;
	return u32_vec_push(labels, id);
}

struct call_label call_label_of(const struct strtab *labels, uint32_t label)
{
	const char *name = strtab_get(labels, label), *tab = strchrnul(name, '\t');

	return (struct call_label){ (enum frame_kind)tab[1], name, tab + 2, (int)(tab - name) };
}

static int label_function(struct call_walk *walk, const struct profile *profile,
			  const struct profile_function *function, struct u32_vec *labels)
{
	_cleanup_free_ char *lasting =
		walk->style.compared ? lasting_name(walk->style.compared, profile, function) : NULL;
	enum frame_kind kind = function_kind(profile, function);

	if (walk->style.compared && !lasting)
		return -ENOMEM;
	return add_label(walk, kind, lasting ?: profile_string(profile, function->name),
			 kind == KIND_MARK ? "" : function_home_name(profile, function), labels);
}

int call_walk_add(struct call_walk *walk, const struct profile *profile, size_t column)
{
	struct call_source *source = &walk->sources[walk->n_sources];

	assert(walk->n_sources < CALL_PROFILES_MAX && column < CALL_COLUMNS_MAX);
	walk->n_sources++;
	source->profile = profile;
	source->column = column;
	VEC_FOREACH(function, &profile->functions)
		if (label_function(walk, profile, function, &source->function_labels) < 0)
			return -ENOMEM;
	VEC_FOREACH(task, &profile->tasks)
		if (add_label(walk, KIND_PROCESS, profile_string(profile, task->process_name), "",
			      &source->task_labels) < 0)
			return -ENOMEM;
	return 0;
}

/* A stack, on its way down the tree. */
struct entry {
	uint64_t key; /* 0 if it ends at this call, or else the next label's place in the order of names, plus one */
	uint32_t source, stack;
};

/* The stacks that go on to one callee. */
struct group {
	struct entry *entries;
	size_t n_entries;
	uint64_t total;
};

DEFINE_VEC(entry_vec, struct entry);
DEFINE_VEC(group_vec, struct group);

struct walker {
	const struct call_walk *walk;
	uint64_t min_total;
	call_visitor visit;
	void *userdata;
	struct u32_vec labels_by_name, places; /* each is the other's inverse */
	struct entry_vec entries;
	struct group_vec groups; /* of the calls from the root to the present one, one run after another */
};

static void walker_done(struct walker *walker)
{
	u32_vec_done(&walker->labels_by_name);
	u32_vec_done(&walker->places);
	entry_vec_done(&walker->entries);
	group_vec_done(&walker->groups);
}

static int compare_labels(const void *left, const void *right, void *labels)
{
	return strcmp(strtab_get(labels, *(const uint32_t *)left), strtab_get(labels, *(const uint32_t *)right));
}

static int order_labels(struct walker *walker)
{
	const struct strtab *labels = &walker->walk->labels;
	size_t n = strtab_count(labels);

	if (u32_vec_extend_to(&walker->labels_by_name, n) < 0 || u32_vec_extend_to(&walker->places, n) < 0)
		return -ENOMEM;
	for (uint32_t label = 0; label < n; label++)
		walker->labels_by_name.items[label] = label;
	qsort_r(walker->labels_by_name.items, n, sizeof(uint32_t), compare_labels, (void *)labels);
	for (uint32_t place = 0; place < n; place++)
		walker->places.items[walker->labels_by_name.items[place]] = place;
	return 0;
}

static const struct profile_stack *stack_of(const struct walker *walker, const struct entry *entry)
{
	return &walker->walk->sources[entry->source].profile->stacks.items[entry->stack];
}

/* The entry's key at a call of that depth. */
static uint64_t key_of(const struct walker *walker, const struct entry *entry, uint32_t depth)
{
	const struct call_source *source = &walker->walk->sources[entry->source];
	const struct profile_stack *stack = stack_of(walker, entry);
	uint32_t level, label;

	if (depth > stack->depth)
		return 0;
	/* The process is one level beyond the outermost frame. */
	level = walker->walk->style.is_inverted ? depth : stack->depth - depth;
	if (level == stack->depth)
		label = source->task_labels.items[stack->task];
	else
		label = source->function_labels.items[profile_function_at(source->profile, stack, level)];
	return walker->places.items[label] + (uint64_t)1;
}

static int compare_entries(const void *left, const void *right)
{
	return CMP(((const struct entry *)left)->key, ((const struct entry *)right)->key);
}

/* Gives the group's entries their keys, sorts them by those, and adds up the call's weights. */
static int divide(const struct walker *walker, struct group group, struct call *call)
{
	bool is_sorted = true;

	for (size_t i = 0; i < group.n_entries; i++) {
		struct entry *entry = &group.entries[i];
		uint64_t weight = stack_of(walker, entry)->weight;

		entry->key = key_of(walker, entry, call->depth);
		is_sorted &= i == 0 || entry[-1].key <= entry->key;
		call->total += weight;
		if (entry->key == 0)
			call->selves[walker->walk->sources[entry->source].column] += weight;
	}
	if (is_sorted)
		return 0;
	if (group.n_entries >= FEW_ENTRIES)
		return sort_by_key(group.entries, group.n_entries, sizeof(struct entry));
	qsort(group.entries, group.n_entries, sizeof(struct entry), compare_entries);
	return 0;
}

/* Appends a group for each callee of a group that has been divided, in the order of their names. */
static int push_callees(struct walker *walker, struct group group)
{
	bool needs_totals = walker->min_total > 0 || walker->walk->style.order == CALLS_BY_WEIGHT;

	for (size_t i = 0; i < group.n_entries;) {
		struct group callee = { .entries = &group.entries[i] };

		for (; i < group.n_entries && group.entries[i].key == callee.entries->key; i++) {
			callee.n_entries++;
			if (needs_totals)
				callee.total += stack_of(walker, &group.entries[i])->weight;
		}
		if (callee.entries->key != 0 && callee.total >= walker->min_total &&
		    group_vec_push(&walker->groups, callee) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_by_weight(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	if (b->total != a->total)
		return CMP(b->total, a->total);
	return CMP(a->entries->key, b->entries->key);
}

static int visit_group(struct walker *walker, struct group group, uint32_t label, uint32_t depth)
{
	struct call call = { .label = label, .depth = depth };
	size_t first = walker->groups.n, end;
	int r;

	if (divide(walker, group, &call) < 0 || push_callees(walker, group) < 0)
		return -ENOMEM;
	r = walker->visit(walker->userdata, &call);
	if (r < 0)
		return r;

	end = walker->groups.n;
	if (walker->walk->style.order == CALLS_BY_WEIGHT && end > first)
		qsort(walker->groups.items + first, end - first, sizeof(struct group), compare_by_weight);
	for (size_t i = first; i < end; i++) {
		struct group callee = walker->groups.items[i];

		r = visit_group(walker, callee, walker->labels_by_name.items[callee.entries->key - 1], depth + 1);
		if (r < 0)
			return r;
	}
	walker->groups.n = first;
	return 0;
}

int call_walk_run(const struct call_walk *walk, uint64_t min_total, call_visitor visit, void *userdata)
{
	_cleanup_(walker_done) struct walker walker = {
		.walk = walk, .min_total = min_total, .visit = visit, .userdata = userdata
	};
	size_t n_stacks = 0;

	for (size_t i = 0; i < walk->n_sources; i++)
		n_stacks += walk->sources[i].profile->stacks.n;
	if (order_labels(&walker) < 0 || entry_vec_reserve(&walker.entries, n_stacks) < 0)
		return -ENOMEM;
	for (uint32_t source = 0; source < walk->n_sources; source++)
		for (uint32_t stack = 0; stack < walk->sources[source].profile->stacks.n; stack++)
			entry_vec_push(&walker.entries, (struct entry){ .source = source, .stack = stack });
	return visit_group(&walker, (struct group){ .entries = walker.entries.items, .n_entries = n_stacks }, 0, 0);
}
