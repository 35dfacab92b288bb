/* flame: a flame graph in columns of text, with its root at the top, and the place in it. */
#pragma once

#include "client/analysis/call-tree.h"

struct flame_box {
	uint32_t node, depth;
	uint32_t parent; /* a box */
	unsigned first_column, n_columns;
	double left; /* in columns, before rounding */
};

DEFINE_VEC(flame_box_vec, struct flame_box);

/* Zeroed to begin with. */
struct flame {
	/* These outlast a profile. */
	struct u64_vec path; /* hashes of the labels below the root, down to the selected one */
	size_t zoom;         /* how much of the path fills the width */
	bool is_inverted;
	bool has_been_shown;

	struct call_tree tree;
	struct flame_box_vec boxes; /* those of at least one column, row by row */
	size_t selected;
};

void flame_done(struct flame *flame);
int flame_load(struct flame *flame, const struct profile *profile);

/* After a load or a move, and for another width. */
int flame_lay_out(struct flame *flame, unsigned width);

enum flame_move {
	FLAME_UP,
	FLAME_DOWN,
	FLAME_LEFT,
	FLAME_RIGHT,
	FLAME_ZOOM_IN,
};

int flame_move(struct flame *flame, enum flame_move move);

/* Moves down to where the stacks part. */
int flame_skip_trunk(struct flame *flame);

struct call_label flame_label(const struct flame *flame, uint32_t node);
bool flame_matches(const struct flame *flame, uint32_t node, const char *search);

/* Of the stacks with a frame that matches. */
uint64_t flame_matched_weight(const struct flame *flame, const char *search);
