/* cgroups: the paths behind the ids in samples. History shares each entry, so a path that arrives a moment after the
 * first sample still reaches it, and outlives the cgroup. A zeroed table is empty and looks nothing up. */
#pragma once

#include "common/hash.h"

struct cgroup {
	unsigned n_refs;
	char *path; /* NULL if it is not known */
	uint64_t used_ns;
	bool is_pending;
};

DEFINE_HASH(cgroup_hash, uint64_t, struct cgroup *);

struct cgroups {
	/* The answer comes through cgroups_name(). */
	int (*look_up)(void *userdata, uint64_t id);
	void *userdata;
	struct cgroup_hash by_id;
	size_t n_pending;
};

static inline struct cgroup *cgroup_ref(struct cgroup *cgroup)
{
	if (cgroup)
		cgroup->n_refs++;
	return cgroup;
}

void cgroup_unref(struct cgroup *cgroup);
void cgroups_done(struct cgroups *cgroups);

/* NULL for id 0, and without memory. Valid until the next cgroups_expire(). */
struct cgroup *cgroups_resolve(struct cgroups *cgroups, uint64_t id, uint64_t time_ns);

/* `path` is empty if the cgroup had gone. */
void cgroups_name(struct cgroups *cgroups, uint64_t id, const char *path, uint64_t time_ns);

/* Nothing reports a cgroup's removal, so those that have not been sampled lately are forgotten, and looked up again if
 * need be. */
void cgroups_expire(struct cgroups *cgroups, uint64_t horizon_ns);
