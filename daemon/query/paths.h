/* paths: turns the stacks of a scan's parts into paths of a profile's frames, as the viewer gets to see them: with late
 * names, with a runtime's own frames folded away, and for an ordinary user without the kernel's. */
#pragma once

#include "daemon/query/folding.h"
#include "daemon/query/frame-table.h"
#include "daemon/query/period.h"

DEFINE_VEC(fold_state_vec, struct fold_state);

struct paths {
	const struct query *query;
	struct late_names late_names;
	struct frame_table frames;
	struct stack_tree tree;            /* a node's site is the profile's frame, and its image is the path's depth */
	struct fold_state_vec fold_states; /* by path. It ends where the rest are zeroed, so mostly it is empty. */

	const struct segment *segment;
	struct u32_vec image_ids;
	struct stack_map stacks;
	bool has_begun_stacks; /* a part that has no stack of the query's is spared that */
};

/* It must not move afterwards. A zeroed one can be freed too. */
void paths_init(struct paths *paths, struct period *period, struct profile *profile, bool with_addresses);
void paths_done(struct paths *paths);

void paths_begin_part(struct paths *paths, const struct segment *segment, bool is_stored);

/* The slow path of paths_get(). */
int paths_begin_stacks(struct paths *paths);

/* The path of one of the part's stacks; 0 without memory. */
static inline uint32_t paths_get(struct paths *paths, uint32_t stack)
{
	if (!paths->has_begun_stacks && paths_begin_stacks(paths) < 0)
		return 0;
	return stack_map_get(&paths->stacks, stack);
}

/* In frames, with the inlined ones. */
static inline uint32_t paths_depth(const struct paths *paths, uint32_t path)
{
	return path == 0 ? 0 : stack_tree_node(&paths->tree, path)->image;
}
