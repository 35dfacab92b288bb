/* task-labels: what an answer says about a task, as far as its detail goes and its viewer may know. */
#pragma once

#include "daemon/query/query.h"

/* Zeroed apart from its first two members to begin with. */
struct task_labeller {
	const struct query *query;
	struct profile *profile;
	struct digest_hash command_line_ids, parents_ids, cgroup_ids; /* strings plus one; the last are in `cgroups` */
	struct u32_vec cgroups;                                       /* three strings for each */
};

void task_labeller_done(struct task_labeller *labeller);

/* Fills in all but the process's serial and the CPU. */
int task_labeller_fill(struct task_labeller *labeller, const struct task *task, struct profile_task *out);

/* An ordinary user learns the name only of an ancestor that was theirs. */
static inline const char *ancestor_name_for(const struct viewer *viewer, const struct ancestor *ancestor)
{
	return viewer->is_restricted && ancestor->uid != viewer->uid ? "" : ancestor->name;
}
