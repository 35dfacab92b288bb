/* stack-tree: stacks as a prefix tree, so that the frames which stacks have in common are kept once.
 * A stack is the id of its innermost node. Id 0 is the empty stack, and has no node. A node's id is always above its
 * caller's. A zeroed tree is empty. */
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

/* Frees what only stack_tree_intern() needs. The tree may then be read, but not added to. */
void stack_tree_seal(struct stack_tree *tree);

/* Returns the id of the node, which is added if the tree lacks it; 0 without memory. */
uint32_t stack_tree_intern(struct stack_tree *tree, struct stack_node node);

static inline const struct stack_node *stack_tree_node(const struct stack_tree *tree, uint32_t stack)
{
	return &tree->nodes.items[stack - 1];
}

/* Returns the target tree's id for a node of the source tree, given the target's id for that node's caller; 0 without
 * memory. */
typedef uint32_t (*stack_translator)(void *userdata, uint32_t caller, const struct stack_node *node);

/* Translates the stacks of a source tree into those of a target tree, each node once. */
struct stack_map {
	stack_translator translate;
	void *userdata;
	const struct stack_tree *source;
	struct u32_vec ids;     /* the target's, by the source's; 0 until translated */
	struct u32_vec pending; /* scratch space */
};

void stack_map_init(struct stack_map *map, stack_translator translate, void *userdata);
void stack_map_done(struct stack_map *map);

/* Changes to another source tree, and forgets all translations. */
int stack_map_begin(struct stack_map *map, const struct stack_tree *source);

/* Goes on with the same source tree, which may have grown or moved. */
int stack_map_resume(struct stack_map *map, const struct stack_tree *source);

static inline bool stack_map_has(const struct stack_map *map, uint32_t stack)
{
	return map->ids.items[stack] != 0;
}

/* The slow path of stack_map_get(). */
uint32_t stack_map_add(struct stack_map *map, uint32_t stack);

/* The target's id for a stack that is not empty; 0 without memory. */
static inline uint32_t stack_map_get(struct stack_map *map, uint32_t stack)
{
	uint32_t id = map->ids.items[stack];

	if (id != 0)
		return id;
	return stack_map_add(map, stack);
}
