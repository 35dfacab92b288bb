/* call-tree: the calls of a walk, kept for those who need to look around in them. A zeroed tree is empty. */
#pragma once

#include "client/analysis/call-walk.h"

struct call_node {
	uint32_t label, parent;
	uint32_t first_child, n_children; /* a run of `children` */
	uint64_t self, total;
};

DEFINE_VEC(call_node_vec, struct call_node);

/* Node 0 is the root, above the processes, and a parent comes before its children. */
struct call_tree {
	struct strtab labels;
	struct call_node_vec nodes;
	struct u32_vec children;
};

/* `tree` starts empty and is the caller's to free, also after a failure. Calls whose total is under `min_total` are
 * left out, and so are the lightest of a tree that would have over 2 million. */
int call_tree_build(struct call_tree *tree, const struct profile *profile, struct call_style style, uint64_t min_total);
void call_tree_done(struct call_tree *tree);

static inline const struct call_node *call_tree_child(const struct call_tree *tree, const struct call_node *node,
						      size_t index)
{
	return &tree->nodes.items[tree->children.items[node->first_child + index]];
}
