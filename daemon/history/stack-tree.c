#include "daemon/history/stack-tree.h"

/* A slot of the index. It has no copy of the node, which would more than double its size. */
struct node_slot {
	uint32_t hash, id;
};

static void drop_index(struct stack_tree *tree)
{
	free(tree->index.slots);
	tree->index = (struct hash_table){};
}

void stack_tree_done(struct stack_tree *tree)
{
	drop_index(tree);
	stack_node_vec_done(&tree->nodes);
}

size_t stack_tree_bytes(const struct stack_tree *tree)
{
	return stack_node_vec_bytes(&tree->nodes) + tree->index.capacity * sizeof(struct node_slot);
}

void stack_tree_seal(struct stack_tree *tree)
{
	drop_index(tree);
	stack_node_vec_fit(&tree->nodes);
}

static bool is_node(const struct stack_tree *tree, uint32_t id, const struct stack_node *node)
{
	return memcmp(stack_tree_node(tree, id), node, sizeof(*node)) == 0;
}

/* For a node that does not directly follow its caller, and so is found through the index. */
static uint32_t intern_branch(struct stack_tree *tree, struct stack_node node)
{
	uint32_t hash = hash_of_key(&node, sizeof(node));
	struct node_slot *slots = tree->index.slots, *slot;

	for (uint32_t i = hash; tree->index.capacity > 0; i++) {
		slot = &slots[i & (tree->index.capacity - 1)];
		if (slot->hash == 0)
			break;
		if (slot->hash == hash && is_node(tree, slot->id, &node))
			return slot->id;
	}

	/* A slot must never be left without its node, so the room for that comes first. */
	if (stack_node_vec_reserve(&tree->nodes, 1) < 0)
		return 0;
	slot = hash_table_claim(&tree->index, sizeof(*slot), hash);
	if (!slot)
		return 0;
	stack_node_vec_push(&tree->nodes, node);
	slot->id = (uint32_t)tree->nodes.n;
	return slot->id;
}

uint32_t stack_tree_intern(struct stack_tree *tree, struct stack_node node)
{
	/* The newest node has no callee yet, so this one is new, and will directly follow it. */
	if (node.caller == tree->nodes.n) {
		if (stack_node_vec_push(&tree->nodes, node) < 0)
			return 0;
		return (uint32_t)tree->nodes.n;
	}
	if (is_node(tree, node.caller + 1, &node))
		return node.caller + 1;
	return intern_branch(tree, node);
}

void stack_map_init(struct stack_map *map, stack_translator translate, void *userdata)
{
	*map = (struct stack_map){ .translate = translate, .userdata = userdata };
}

void stack_map_done(struct stack_map *map)
{
	u32_vec_done(&map->ids);
	u32_vec_done(&map->pending);
}

int stack_map_begin(struct stack_map *map, const struct stack_tree *source)
{
	map->ids.n = 0;
	return stack_map_resume(map, source);
}

int stack_map_resume(struct stack_map *map, const struct stack_tree *source)
{
	map->source = source;
	return u32_vec_extend_to(&map->ids, source->nodes.n + 1);
}

uint32_t stack_map_add(struct stack_map *map, uint32_t stack)
{
	uint32_t id;

	assert(stack != 0 && stack < map->ids.n);

	/* Outwards, as far as the first caller that has been translated. */
	map->pending.n = 0;
	while (stack != 0 && map->ids.items[stack] == 0) {
		if (u32_vec_push(&map->pending, stack) < 0)
			return 0;
		stack = stack_tree_node(map->source, stack)->caller;
	}

	id = map->ids.items[stack];
	for (size_t i = map->pending.n; i > 0; i--) {
		stack = map->pending.items[i - 1];
		id = map->translate(map->userdata, id, stack_tree_node(map->source, stack));
		if (id == 0)
			return 0;
		map->ids.items[stack] = id;
	}
	return id;
}
