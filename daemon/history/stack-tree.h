/* stack-tree: stacks as a prefix tree. A stack is the id of its innermost node. Id 0 is the empty stack, and has no
 * node. A zeroed tree is empty. */
#pragma once

#include "common/hash.h"
#include "common/vec.h"

struct stack_node {
	uint32_t caller;
	uint32_t image, site; /* what they mean is up to the tree's owner */
};

DEFINE_VEC(stack_node_vec, struct stack_node);

struct stack_tree {
	struct stack_node_vec nodes;
	struct hash_table index; /* without the nodes that directly follow their callers, which most do */
};

void stack_tree_done(struct stack_tree *tree);
size_t stack_tree_bytes(const struct stack_tree *tree);

/* Frees what only stack_tree_intern() needs. */
void stack_tree_seal(struct stack_tree *tree);

/* The node's id, or 0 without memory. */
uint32_t stack_tree_intern(struct stack_tree *tree, struct stack_node node);

static inline const struct stack_node *stack_tree_node(const struct stack_tree *tree, uint32_t stack)
{
	return &tree->nodes.items[stack - 1];
}

/* Translates the stacks of one tree into those of another, each node once. */
struct stack_map {
	/* Returns the other tree's id for the node, given that of its caller; 0 without memory. */
	uint32_t (*extend)(void *userdata, uint32_t caller, const struct stack_node *node);
	void *userdata;
	const struct stack_tree *from;
	struct u32_vec ids, pending;
};

void stack_map_done(struct stack_map *map);

/* Forgets the earlier tree. */
int stack_map_begin(struct stack_map *map, const struct stack_tree *from);

/* For the same tree, once it has grown or moved. */
int stack_map_resume(struct stack_map *map, const struct stack_tree *from);

uint32_t stack_map_add(struct stack_map *map, uint32_t stack);

/* Of a stack that is not empty; 0 without memory. */
static inline uint32_t stack_map_get(struct stack_map *map, uint32_t stack)
{
	return map->ids.items[stack] ?: stack_map_add(map, stack);
}
