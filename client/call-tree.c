#include "client/call-tree.h"

#include "client/lasting-name.h"

void call_tree_done(struct call_tree *tree)
{
	strtab_done(&tree->labels);
	call_node_vec_done(&tree->nodes);
	u32_vec_done(&tree->children);
	index_hash_done(&tree->ids);
}

/* No name has a tab in it. */
static int add_label(struct call_tree *tree, enum frame_kind kind, const char *name, const char *image,
		     struct u32_vec *labels)
{
	_cleanup_free_ char *label = NULL;
	uint32_t id;

	if ((tree->is_tagged ? asprintf(&label, "%s\t%c%s", name, kind, image)
			     : asprintf(&label, "%s%s", name, frame_kind_suffix(kind))) < 0)
		return -ENOMEM;
	for (char *separator = label; !tree->is_tagged && (separator = strchr(separator, ';'));)
		*separator = ':';
	return strtab_add(&tree->labels, label, &id) ?: u32_vec_push(labels, id);
}

struct call_label call_label_of(const struct call_tree *tree, uint32_t label)
{
	const char *name = strtab_get(&tree->labels, label), *tab = strchrnul(name, '\t');

	return (struct call_label){ (enum frame_kind)tab[1], name, tab + 2, (int)(tab - name) };
}

static int label_function(struct call_tree *tree, const struct profile *profile,
			  const struct profile_function *function, struct u32_vec *labels)
{
	_cleanup_free_ char *lasting = tree->compared ? lasting_name(tree->compared, profile, function) : NULL;
	enum frame_kind kind = function_kind(profile, function);

	if (tree->compared && !lasting)
		return -ENOMEM;
	return add_label(tree, kind, lasting ?: profile_string(profile, function->name),
			 kind == KIND_MARK ? "" : path_name(function_image_path(profile, function)), labels);
}

/* Moves `node` to its child of that label. A child that directly follows its parent, as most do, is not in `ids`. */
static int descend(struct call_tree *tree, uint32_t *node, uint32_t label, uint64_t weight)
{
	struct call_node_vec *nodes = &tree->nodes;
	uint32_t child = *node + 1;

	if (child < nodes->n && (nodes->items[child].parent != *node || nodes->items[child].label != label)) {
		uint32_t *id = index_hash_ensure(&tree->ids, pair_key(*node, label));

		if (!id)
			return -ENOMEM;
		child = *id = *id ?: (uint32_t)nodes->n;
	}
	if (child == nodes->n) {
		if (call_node_vec_push(nodes, (struct call_node){ .label = label, .parent = *node }) < 0)
			return -ENOMEM;
		nodes->items[*node].n_children++;
	}
	nodes->items[child].total += weight;
	*node = child;
	return 0;
}

int call_tree_add(struct call_tree *tree, const struct profile *profile)
{
	_cleanup_(u32_vec_done) struct u32_vec function_labels = {}, task_labels = {};
	int r = call_node_vec_extend_to(&tree->nodes, 1);

	VEC_FOREACH(function, &profile->functions)
		r = r ?: label_function(tree, profile, function, &function_labels);
	VEC_FOREACH(task, &profile->tasks)
		r = r ?: add_label(tree, KIND_PROCESS, profile_string(profile, task->process_name), "", &task_labels);
	if (r < 0 || task_labels.n == 0 || function_labels.n == 0)
		return r;

	VEC_FOREACH(stack, &profile->stacks) {
		uint32_t node = 0;

		/* The process is one level beyond the outermost frame. */
		for (uint32_t step = 0; step <= stack->depth; step++) {
			uint32_t level = tree->is_inverted ? step : stack->depth - step;
			uint32_t label = level == stack->depth
						 ? task_labels.items[stack->task]
						 : function_labels.items[profile_function_at(profile, stack, level)];

			if (descend(tree, &node, label, stack->weight) < 0)
				return -ENOMEM;
		}
		tree->nodes.items[0].total += stack->weight;
		tree->nodes.items[node].self += stack->weight;
	}
	return 0;
}

static int compare_nodes(const void *left, const void *right, void *userdata)
{
	const struct call_tree *tree = userdata;
	const struct call_node *a = &tree->nodes.items[*(const uint32_t *)left],
			       *b = &tree->nodes.items[*(const uint32_t *)right];

	return (tree->order == CALLS_BY_WEIGHT ? CMP(b->total, a->total) : 0)
		       ?: strcmp(strtab_get(&tree->labels, a->label), strtab_get(&tree->labels, b->label));
}

int call_tree_finish(struct call_tree *tree)
{
	struct u32_vec *children = &tree->children;

	index_hash_done(&tree->ids);
	if (u32_vec_reserve(children, tree->nodes.n) < 0)
		return -ENOMEM;
	/* A parent comes before its children, so its run is laid out by the time they are put in it. */
	for (uint32_t id = 0; id < tree->nodes.n; id++) {
		struct call_node *node = &tree->nodes.items[id], *parent = &tree->nodes.items[node->parent];

		node->first_child = (uint32_t)children->n;
		children->n += TAKE(node->n_children, 0);
		if (id > 0)
			children->items[parent->first_child + parent->n_children++] = id;
	}
	VEC_FOREACH(node, &tree->nodes)
		if (node->n_children > 1)
			qsort_r(children->items + node->first_child, node->n_children, sizeof(uint32_t), compare_nodes,
				tree);
	return 0;
}
