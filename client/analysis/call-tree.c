#include "client/analysis/call-tree.h"

#define NODES_MAX (2 * 1024 * 1024)

struct tree_builder {
	struct call_node_vec *nodes;
	uint32_t depth; /* of the last node */
};

void call_tree_done(struct call_tree *tree)
{
	strtab_done(&tree->labels);
	call_node_vec_done(&tree->nodes);
	u32_vec_done(&tree->children);
}

static int add_node(void *userdata, const struct call *call)
{
	struct tree_builder *builder = userdata;
	struct call_node_vec *nodes = builder->nodes;
	struct call_node node = { .label = call->label, .self = call->selves[0], .total = call->total };

	if (nodes->n == NODES_MAX)
		return -E2BIG;
	if (call->depth > 0) {
		node.parent = (uint32_t)nodes->n - 1;
		for (uint32_t depth = builder->depth; depth >= call->depth; depth--)
			node.parent = nodes->items[node.parent].parent;
		nodes->items[node.parent].n_children++;
	}
	builder->depth = call->depth;
	return call_node_vec_push(nodes, node);
}

static int list_children(struct call_tree *tree)
{
	struct u32_vec *children = &tree->children;

	if (u32_vec_reserve(children, tree->nodes.n) < 0)
		return -ENOMEM;
	/* A parent comes before its children, so its run is laid out by the time they are put in it. */
	for (uint32_t id = 0; id < tree->nodes.n; id++) {
		struct call_node *node = &tree->nodes.items[id], *parent = &tree->nodes.items[node->parent];

		node->first_child = (uint32_t)children->n;
		children->n += node->n_children;
		node->n_children = 0;
		if (id > 0)
			children->items[parent->first_child + parent->n_children++] = id;
	}
	return 0;
}

int call_tree_build(struct call_tree *tree, const struct profile *profile, struct call_style style, uint64_t min_total)
{
	_cleanup_(call_walk_done) struct call_walk walk;
	int r;

	call_walk_init(&walk, style);
	r = call_walk_add(&walk, profile, 0);
	if (r < 0)
		return r;
	for (;;) {
		r = call_walk_run(&walk, min_total, add_node, &(struct tree_builder){ .nodes = &tree->nodes });
		if (r != -E2BIG)
			break;
		min_total = 2 * MAX(min_total, tree->nodes.items[0].total / profile->stacks.n + 1);
		tree->nodes.n = 0;
	}
	if (r < 0)
		return r;
	tree->labels = TAKE(walk.labels, (struct strtab){});
	return list_children(tree);
}
