/* call-walk: visits stacks as the tree that they make when merged by name, from each process name down.
 * The tree is never built. The walk sorts the stacks level by level instead, so it takes 32 bytes for each stack, where
 * a tree would take that for each call. */
#pragma once

#include "client/analysis/summary.h"

/* Weights are kept apart by column: one for each side of a comparison, for instance. */
#define CALL_COLUMNS_MAX 4
#define CALL_PROFILES_MAX 6

enum call_order {
	CALLS_BY_NAME,
	CALLS_BY_WEIGHT
};

struct call_style {
	enum call_order order;
	bool is_inverted;                      /* from each innermost function down to the process */
	bool is_tagged;                        /* labels are for call_label_of(), and not as in folded lines */
	const struct profile *const *compared; /* two whose functions get their lasting names, or NULL */
};

struct call_source {
	const struct profile *profile;
	size_t column;
	struct u32_vec function_labels, task_labels;
};

struct call_walk {
	struct call_style style;
	struct strtab labels;
	struct call_source sources[CALL_PROFILES_MAX];
	size_t n_sources;
};

void call_walk_init(struct call_walk *walk, struct call_style style);
void call_walk_done(struct call_walk *walk);

/* The profile must outlive the runs of the walk. */
int call_walk_add(struct call_walk *walk, const struct profile *profile, size_t column);

struct call {
	uint32_t label;
	uint32_t depth; /* 0 for the root, which is above the processes and has label 0 */
	uint64_t total; /* of all columns */
	uint64_t selves[CALL_COLUMNS_MAX];
};

/* An error ends the walk. */
typedef int (*call_visitor)(void *userdata, const struct call *call);

/* Depth first, a caller before its callees. Calls whose total is under `min_total` are left out. */
int call_walk_run(const struct call_walk *walk, uint64_t min_total, call_visitor visit, void *userdata);

struct call_label {
	enum frame_kind kind;
	const char *name, *image; /* the name ends with its length */
	int name_length;
};

/* For any tagged label but the root's. */
struct call_label call_label_of(const struct strtab *labels, uint32_t label);
