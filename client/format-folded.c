#include <inttypes.h>

#include "client/call-tree.h"
#include "client/format.h"

struct folder {
	const struct call_tree *tree;
	double period;
	double remainder; /* carried from line to line, so that rounding keeps the total */
	struct byte_vec line;
	folded_line_visitor visit;
	void *userdata;
};

static int fold(struct folder *folder, const struct call_node *node)
{
	size_t parent_length = folder->line.n;

	for (size_t i = 0; i < node->n_children; i++) {
		const struct call_node *child = call_tree_child(folder->tree, node, i);
		const char *label = strtab_get(&folder->tree->labels, child->label);
		double weight = (double)child->self + folder->remainder;
		uint64_t count = (uint64_t)(weight / folder->period);

		folder->line.n = parent_length;
		if (byte_vec_append(&folder->line, label, strlen(label)) < 0 || byte_vec_push(&folder->line, '\0') < 0)
			return -ENOMEM;
		folder->remainder = weight - (double)count * folder->period;
		if (count > 0 && folder->visit(folder->userdata, folder->line.items, count) < 0)
			return -ENOMEM;
		VEC_LAST(&folder->line) = ';';
		if (fold(folder, child) < 0)
			return -ENOMEM;
	}
	return 0;
}

int fold_stacks(const struct profile *profile, double period, folded_line_visitor visit, void *userdata)
{
	_cleanup_(call_tree_done) struct call_tree tree = { .order = CALLS_BY_NAME };
	struct folder folder = {
		.tree = &tree, .period = period, .remainder = period / 2, .visit = visit, .userdata = userdata
	};
	int r = call_tree_build(&tree, profile) ?: fold(&folder, &tree.nodes.items[0]);

	byte_vec_done(&folder.line);
	return r;
}

static int print_line(void *out, const char *line, uint64_t count)
{
	fputs(line, out);
	fprintf(out, " %" PRIu64 "\n", count);
	return 0;
}

int format_folded(const struct profile *profile, FILE *out)
{
	return fold_stacks(profile, (double)profile->period, print_line, out);
}
