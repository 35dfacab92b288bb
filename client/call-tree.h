/* call-tree: stacks merged by name, from each process name down. */
#pragma once

#include "client/summary.h"

struct call_node {
	uint32_t label, parent;
	uint32_t first_child, n_children; /* a run of `children` */
	uint64_t self, total;
};

DEFINE_VEC(call_node_vec, struct call_node);

enum call_order {
	CALLS_BY_NAME,
	CALLS_BY_WEIGHT
};

/* Zeroed apart from its first four members to begin with. Node 0 is the root, above the processes, and a parent comes
 * before its children. */
struct call_tree {
	enum call_order order;
	bool is_inverted;                      /* from each innermost function down to the process */
	bool is_tagged;                        /* labels are for call_label_of(), and not as in folded lines */
	const struct profile *const *compared; /* two whose functions get their lasting names, or NULL */

	struct strtab labels;
	struct call_node_vec nodes;
	struct u32_vec children;
	struct index_hash ids;
};

int call_tree_add(struct call_tree *tree, const struct profile *profile);

/* Lists each node's children. Nothing can be added after that. */
int call_tree_finish(struct call_tree *tree);

static inline int call_tree_build(struct call_tree *tree, const struct profile *profile)
{
	return call_tree_add(tree, profile) ?: call_tree_finish(tree);
}

struct call_label {
	enum frame_kind kind;
	const char *name, *image; /* the name ends with its length */
	int name_length;
};

/* Of a tagged tree, for any label but the root's. */
struct call_label call_label_of(const struct call_tree *tree, uint32_t label);

void call_tree_done(struct call_tree *tree);

static inline const struct call_node *call_tree_child(const struct call_tree *tree, const struct call_node *node,
						      size_t index)
{
	return &tree->nodes.items[tree->children.items[node->first_child + index]];
}
