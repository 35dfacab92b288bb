#include "daemon/history/stack-tree.h"

/* It has no copy of the node, which would more than double its size. */
struct node_slot {
	uint32_t hash, id;
};

void stack_tree_done(struct stack_tree *tree)
{
	stack_node_vec_done(&tree->nodes);
	stack_tree_seal(tree);
}

size_t stack_tree_bytes(const struct stack_tree *tree)
{
	return stack_node_vec_bytes(&tree->nodes) + tree->index.capacity * sizeof(struct node_slot);
}

void stack_tree_seal(struct stack_tree *tree)
{
	free(TAKE(tree->index, (struct hash_table){}).slots);
	stack_node_vec_fit(&tree->nodes);
}

static bool is_node(const struct stack_tree *tree, uint32_t id, const struct stack_node *node)
{
	return memcmp(stack_tree_node(tree, id), node, sizeof(*node)) == 0;
}

static uint32_t intern_branch(struct stack_tree *tree, struct stack_node node)
{
	uint32_t hash = hash_of_key(&node, sizeof(node));
	struct node_slot *slot;

	for (uint32_t i = hash; tree->index.capacity > 0; i++) {
		slot = (struct node_slot *)tree->index.slots + (i & (tree->index.capacity - 1));
		if (slot->hash == 0)
			break;
		if (slot->hash == hash && is_node(tree, slot->id, &node))
			return slot->id;
	}
	slot = stack_node_vec_reserve(&tree->nodes, 1) < 0 ? NULL : hash_table_claim(&tree->index, sizeof(*slot), hash);
	if (!slot)
		return 0;
	stack_node_vec_push(&tree->nodes, node);
	return slot->id = (uint32_t)tree->nodes.n;
}

uint32_t stack_tree_intern(struct stack_tree *tree, struct stack_node node)
{
	if (node.caller == tree->nodes.n)
		return stack_node_vec_push(&tree->nodes, node) < 0 ? 0 : (uint32_t)tree->nodes.n;
	return is_node(tree, node.caller + 1, &node) ? node.caller + 1 : intern_branch(tree, node);
}

void stack_map_done(struct stack_map *map)
{
	u32_vec_done(&map->ids);
	u32_vec_done(&map->pending);
}

int stack_map_begin(struct stack_map *map, const struct stack_tree *from)
{
	map->ids.n = 0;
	return stack_map_resume(map, from);
}

int stack_map_resume(struct stack_map *map, const struct stack_tree *from)
{
	map->from = from;
	return u32_vec_extend_to(&map->ids, from->nodes.n + 1);
}

uint32_t stack_map_add(struct stack_map *map, uint32_t stack)
{
	uint32_t id;

	map->pending.n = 0;
	for (; stack != 0 && map->ids.items[stack] == 0; stack = stack_tree_node(map->from, stack)->caller)
		if (u32_vec_push(&map->pending, stack) < 0)
			return 0;
	for (id = map->ids.items[stack]; map->pending.n > 0;) {
		stack = map->pending.items[--map->pending.n];
		id = map->ids.items[stack] = map->extend(map->userdata, id, stack_tree_node(map->from, stack));
		if (id == 0)
			break;
	}
	return id;
}
