/* html-stacks: the stacks of the page, as the lists of numbers that page/profile.js describes.
 * Stacks are written in the order of a walk through their call tree, each as what differs from the one before. So the
 * page builds that tree in one pass, and still knows each stack's thread, lines and times. A table serves all of a
 * page's profiles, which gives a function one label in all of them. */
#pragma once

#include <jansson.h>

#include "client/analysis/call-walk.h"

/* A line of a function, or all of the function if its lines are not known. */
struct site {
	uint32_t label, file, line;
};

DEFINE_VEC(site_vec, struct site);

struct stack_table {
	struct call_walk walk; /* has the labels and the profiles, and is never run */
	struct strtab files;
	struct site_vec sites;
	struct digest_hash site_ids;                   /* each plus one */
	struct u32_vec frame_sites[CALL_PROFILES_MAX]; /* by profile and frame */
	struct index_hash known_pids, n_pids;          /* by a process name's label and a pid, and by that label */

	/* A brief answer has merged processes of one name. Choosing a pid or a unit would then give wrong figures. */
	bool has_merged_tasks;
};

/* A run of the table's profiles, in the order in which they were added, that make one call tree. */
struct stack_run {
	size_t first, end;
};

/* `compared` is as in struct call_style. */
void stack_table_init(struct stack_table *table, const struct profile *const *compared);
void stack_table_done(struct stack_table *table);

/* The profile must outlive the table. Add all before anything is described or printed. */
int stack_table_add(struct stack_table *table, const struct profile *profile, size_t column);

/* These give NULL without memory. */
json_t *stack_table_labels(const struct stack_table *table);
json_t *stack_table_files(const struct stack_table *table);
json_t *stack_table_tasks(const struct stack_table *table, struct stack_run run);

/* What divides all of the run's weights. They are printed in such steps, which keeps the numbers short. */
uint64_t stack_table_step(const struct stack_table *table, struct stack_run run);

void stack_table_print_sites(const struct stack_table *table, FILE *out);
int stack_table_print_stacks(const struct stack_table *table, struct stack_run run, FILE *out);
