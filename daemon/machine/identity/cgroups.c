#include "daemon/machine/identity/cgroups.h"

#include "common/clock.h"
#include "common/vec.h"

#define KEEP_NS (60 * NS_PER_S)

void cgroup_unref(struct cgroup *cgroup)
{
	if (!cgroup || --cgroup->n_refs > 0)
		return;
	free(cgroup->path);
	free(cgroup);
}

void cgroups_done(struct cgroups *cgroups)
{
	HASH_FOREACH(slot, &cgroups->by_id)
		cgroup_unref(slot->value);
	cgroup_hash_done(&cgroups->by_id);
}

static struct cgroup *add(struct cgroups *cgroups, uint64_t id)
{
	struct cgroup *cgroup = calloc(1, sizeof(*cgroup));

	if (!cgroup || cgroup_hash_put(&cgroups->by_id, id, cgroup) < 0) {
		free(cgroup);
		return NULL;
	}
	return cgroup_ref(cgroup);
}

struct cgroup *cgroups_resolve(struct cgroups *cgroups, uint64_t id, uint64_t time_ns)
{
	struct cgroup **known = cgroup_hash_get(&cgroups->by_id, id);
	struct cgroup *cgroup;

	if (known) {
		(*known)->used_ns = time_ns;
		return *known;
	}
	if (id == 0)
		return NULL;
	cgroup = add(cgroups, id);
	if (!cgroup)
		return NULL;
	cgroup->used_ns = time_ns;
	if (cgroups->look_up && cgroups->look_up(cgroups->userdata, id) == 0) {
		cgroup->is_pending = true;
		cgroups->n_pending++;
	}
	return cgroup;
}

void cgroups_name(struct cgroups *cgroups, uint64_t id, const char *path, uint64_t time_ns)
{
	struct cgroup **known = cgroup_hash_get(&cgroups->by_id, id);
	struct cgroup *cgroup = known ? *known : add(cgroups, id);

	if (!cgroup)
		return;
	if (cgroup->is_pending)
		cgroups->n_pending--;
	cgroup->is_pending = false;
	cgroup->used_ns = MAX(cgroup->used_ns, time_ns);
	if (*path && !cgroup->path)
		cgroup->path = strdup(path);
}

void cgroups_expire(struct cgroups *cgroups, uint64_t horizon_ns)
{
	_cleanup_(u64_vec_done) struct u64_vec expired = {};

	/* A recording names each cgroup only once. */
	if (!cgroups->look_up)
		return;
	HASH_FOREACH(slot, &cgroups->by_id)
		if (!slot->value->is_pending && slot->value->used_ns + KEEP_NS < horizon_ns &&
		    u64_vec_push(&expired, slot->key) == 0)
			cgroup_unref(slot->value);
	VEC_FOREACH(id, &expired)
		cgroup_hash_remove(&cgroups->by_id, *id);
}
