#include "daemon/history/stack-tree.h"

void stack_tree_done(struct stack_tree *tree)
{
	stack_node_vec_done(&tree->nodes);
	node_hash_done(&tree->ids);
}

uint32_t stack_tree_intern(struct stack_tree *tree, struct stack_node node)
{
	struct stack_node_vec *nodes = &tree->nodes;
	uint32_t *id;

	if (node.caller == nodes->n)
		return stack_node_vec_push(nodes, node) < 0 ? 0 : (uint32_t)nodes->n;
	if (memcmp(&nodes->items[node.caller], &node, sizeof(node)) == 0)
		return node.caller + 1;
	id = node_hash_ensure(&tree->ids, node);
	if (id && *id == 0 && stack_node_vec_push(nodes, node) == 0)
		*id = (uint32_t)nodes->n;
	return id ? *id : 0;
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
