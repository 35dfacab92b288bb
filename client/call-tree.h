/* call-tree: a profile's stacks merged by name, from each process name down. Names are written as in folded lines. */
#pragma once

#include "common/profile.h"

struct call_node {
	uint32_t label, parent;
	uint32_t first_child, n_children; /* a run of `children` */
	uint64_t self, total;
};

DEFINE_VEC(call_node_vec, struct call_node);

/* Node 0 is the root, above the processes. */
struct call_tree {
	struct strtab labels;
	struct call_node_vec nodes;
	struct u32_vec children;
};

enum call_order {
	CALLS_BY_NAME,
	CALLS_BY_WEIGHT
};

/* `tree` starts zeroed. */
int call_tree_build(const struct profile *profile, enum call_order order, struct call_tree *tree);
void call_tree_done(struct call_tree *tree);

static inline const struct call_node *call_tree_child(const struct call_tree *tree, const struct call_node *node,
						      size_t index)
{
	return &tree->nodes.items[tree->children.items[node->first_child + index]];
}
