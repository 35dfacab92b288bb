#include "client/view/flame.h"

#include <math.h>

#define BOX_COLUMNS_MIN 0.75

/* A frame with this share of the width is part of the trunk, such as _start and main, which tells nothing. */
#define TRUNK_SHARE 0.8

void flame_done(struct flame *flame)
{
	u64_vec_done(&flame->path);
	call_tree_done(&flame->tree);
	flame_box_vec_done(&flame->boxes);
}

int flame_load(struct flame *flame, const struct profile *profile)
{
	call_tree_done(&flame->tree);
	flame->boxes.n = 0;
	/* In order of weight, boxes would swap places at every refresh. */
	return call_tree_build(&flame->tree, profile,
			       (struct call_style){ CALLS_BY_NAME, flame->is_inverted, .is_tagged = true }, 0);
}

static uint64_t hash_label(const struct flame *flame, uint32_t node)
{
	return hash_text(strtab_get(&flame->tree.labels, flame->tree.nodes.items[node].label), 0);
}

static bool is_on_path(const struct flame *flame, uint32_t node, uint32_t depth)
{
	return depth <= flame->path.n && flame->path.items[depth - 1] == hash_label(flame, node);
}

/* 0 if it is gone, and the box's other children show instead. */
static uint32_t find_zoomed_child(const struct flame *flame, const struct flame_box *box)
{
	const struct call_node *node = &flame->tree.nodes.items[box->node];

	for (uint32_t i = 0; box->depth < flame->zoom && i < node->n_children; i++)
		if (is_on_path(flame, flame->tree.children.items[node->first_child + i], box->depth + 1))
			return flame->tree.children.items[node->first_child + i];
	return 0;
}

static int add_children(struct flame *flame, uint32_t index, double columns_a_weight)
{
	const struct flame_box box = flame->boxes.items[index];
	const struct call_node *node = &flame->tree.nodes.items[box.node];
	double left = box.left;

	for (uint32_t i = 0; i < node->n_children; i++) {
		uint32_t child = flame->tree.children.items[node->first_child + i];
		double right = left + (double)flame->tree.nodes.items[child].total * columns_a_weight;
		unsigned first = (unsigned)lround(left),
			 end = MIN((unsigned)lround(right), box.first_column + box.n_columns);

		if (end > first && right - left >= BOX_COLUMNS_MIN) {
			if (index == flame->selected && is_on_path(flame, child, box.depth + 1))
				flame->selected = flame->boxes.n;
			if (flame_box_vec_push(&flame->boxes, (struct flame_box){ child, box.depth + 1, index, first,
										  end - first, left }) < 0)
				return -ENOMEM;
		}
		left = right;
	}
	return 0;
}

int flame_lay_out(struct flame *flame, unsigned width)
{
	struct flame_box box = { .n_columns = width };
	double columns_a_weight;
	int r = 0;

	flame->boxes.n = 0;
	do {
		if (flame_box_vec_push(&flame->boxes, box) < 0)
			return -ENOMEM;
		box = (struct flame_box){ find_zoomed_child(flame, &box), box.depth + 1, box.depth, 0, width, 0 };
	} while (box.node != 0);
	flame->selected = flame->boxes.n - 1;
	columns_a_weight = width / (double)MAX(flame->tree.nodes.items[VEC_LAST(&flame->boxes).node].total, 1);
	for (size_t i = flame->selected; i < flame->boxes.n && r == 0; i++)
		r = add_children(flame, (uint32_t)i, columns_a_weight);
	return r;
}

static size_t find_widest_child(const struct flame *flame, size_t index)
{
	const struct flame_box *boxes = flame->boxes.items;
	size_t widest = index;

	for (size_t i = index + 1; i < flame->boxes.n; i++)
		if (boxes[i].parent == index && (widest == index || boxes[i].n_columns > boxes[widest].n_columns))
			widest = i;
	return widest;
}

int flame_move(struct flame *flame, enum flame_move move)
{
	const struct flame_box *boxes = flame->boxes.items;
	size_t from = flame->selected, beside = move == FLAME_LEFT ? from - 1 : from + 1, to = from;

	if (flame->boxes.n == 0)
		return 0;
	if (move == FLAME_UP)
		to = boxes[from].parent;
	else if (move == FLAME_DOWN)
		to = find_widest_child(flame, from);
	else if (move != FLAME_ZOOM_IN && beside < flame->boxes.n && boxes[beside].depth == boxes[from].depth)
		to = beside;
	if (u64_vec_extend_to(&flame->path, boxes[to].depth) < 0)
		return -ENOMEM;
	flame->selected = to;
	flame->path.n = boxes[to].depth;
	flame->zoom = move == FLAME_ZOOM_IN ? flame->path.n : MIN(flame->zoom, flame->path.n);
	for (; to != 0; to = boxes[to].parent)
		flame->path.items[boxes[to].depth - 1] = hash_label(flame, boxes[to].node);
	return 0;
}

int flame_skip_trunk(struct flame *flame)
{
	for (;;) {
		size_t child = find_widest_child(flame, flame->selected);
		int r;

		if (child == flame->selected ||
		    flame->boxes.items[child].n_columns < TRUNK_SHARE * flame->boxes.items[0].n_columns)
			return 0;
		r = flame_move(flame, FLAME_DOWN);
		if (r < 0)
			return r;
	}
}

struct call_label flame_label(const struct flame *flame, uint32_t node)
{
	if (node == 0)
		return (struct call_label){ KIND_PROCESS, "all", "", (int)strlen("all") };
	return call_label_of(&flame->tree.labels, flame->tree.nodes.items[node].label);
}

bool flame_matches(const struct flame *flame, uint32_t node, const char *search)
{
	struct call_label label = flame_label(flame, node);
	const char *found = *search && node != 0 ? strcasestr(label.name, search) : NULL;

	return found && found < label.name + label.name_length;
}

uint64_t flame_matched_weight(const struct flame *flame, const char *search)
{
	const struct call_node_vec *nodes = &flame->tree.nodes;
	_cleanup_free_ bool *is_counted = calloc(nodes->n + 1, sizeof(bool));
	uint64_t weight = 0;

	for (uint32_t id = 1; is_counted && id < nodes->n; id++) {
		is_counted[id] = is_counted[nodes->items[id].parent] || flame_matches(flame, id, search);
		weight += is_counted[id] ? nodes->items[id].self : 0;
	}
	return weight;
}
