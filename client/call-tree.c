#include "client/call-tree.h"

void call_tree_done(struct call_tree *tree)
{
	strtab_done(&tree->labels);
	call_node_vec_done(&tree->nodes);
	u32_vec_done(&tree->children);
}

static int add_label(struct call_tree *tree, const char *name, const char *suffix, struct u32_vec *labels)
{
	_cleanup_free_ char *label = NULL;
	uint32_t id;

	if (asprintf(&label, "%s%s", name, suffix) < 0)
		return -ENOMEM;
	for (char *separator = label; (separator = strchr(separator, ';'));)
		*separator = ':';
	return strtab_add(&tree->labels, label, &id) ?: u32_vec_push(labels, id);
}

static const char *suffix_of(const struct profile *profile, const struct profile_function *function)
{
	const char *image = function->image == PROFILE_NO_IMAGE
				    ? ""
				    : profile_string(profile, profile->images.items[function->image].path);

	if (function->inlined)
		return "_[i]";
	return streq(image, KERNEL_IMAGE_PATH) ? "_[k]" : streq(image, JIT_IMAGE_PATH) ? "_[j]" : "";
}

/* Moves `node` to its child of that label. A child that directly follows its parent, as most do, is not in `ids`. */
static int descend(struct call_tree *tree, struct index_hash *ids, uint32_t *node, uint32_t label, uint64_t weight)
{
	struct call_node_vec *nodes = &tree->nodes;
	uint32_t child = *node + 1;

	if (child < nodes->n && (nodes->items[child].parent != *node || nodes->items[child].label != label)) {
		uint32_t *id = index_hash_ensure(ids, pair_key(*node, label));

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

static int add_stacks(const struct profile *profile, struct call_tree *tree)
{
	_cleanup_(u32_vec_done) struct u32_vec function_labels = {}, task_labels = {};
	_cleanup_(index_hash_done) struct index_hash ids = {};
	int r = call_node_vec_push(&tree->nodes, (struct call_node){});

	VEC_FOREACH(function, &profile->functions)
		r = r
			    ?: add_label(tree, profile_string(profile, function->name), suffix_of(profile, function),
					 &function_labels);
	VEC_FOREACH(task, &profile->tasks)
		r = r ?: add_label(tree, profile_string(profile, task->process_name), "", &task_labels);
	if (r < 0 || task_labels.n == 0 || function_labels.n == 0)
		return r;

	VEC_FOREACH(stack, &profile->stacks) {
		uint32_t node = 0;

		r = descend(tree, &ids, &node, task_labels.items[stack->task], stack->weight);
		for (uint32_t level = stack->depth; level > 0 && r == 0; level--)
			r = descend(tree, &ids, &node,
				    function_labels.items[profile_function_at(profile, stack, level - 1)],
				    stack->weight);
		if (r < 0)
			return r;
		tree->nodes.items[0].total += stack->weight;
		tree->nodes.items[node].self += stack->weight;
	}
	return 0;
}

struct sorting {
	const struct call_tree *tree;
	enum call_order order;
};

static int compare_nodes(const void *left, const void *right, void *userdata)
{
	const struct sorting *sorting = userdata;
	const struct call_tree *tree = sorting->tree;
	const struct call_node *a = &tree->nodes.items[*(const uint32_t *)left],
			       *b = &tree->nodes.items[*(const uint32_t *)right];

	return (sorting->order == CALLS_BY_WEIGHT ? CMP(b->total, a->total) : 0)
		       ?: strcmp(strtab_get(&tree->labels, a->label), strtab_get(&tree->labels, b->label));
}

int call_tree_build(const struct profile *profile, enum call_order order, struct call_tree *tree)
{
	struct u32_vec *children = &tree->children;

	if (add_stacks(profile, tree) < 0 || u32_vec_reserve(children, tree->nodes.n) < 0)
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
				&(struct sorting){ tree, order });
	return 0;
}
