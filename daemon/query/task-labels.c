#include "daemon/query/task-labels.h"

#include "common/cgroup-path.h"

void task_labeller_done(struct task_labeller *labeller)
{
	digest_hash_done(&labeller->command_line_ids);
	digest_hash_done(&labeller->parents_ids);
	digest_hash_done(&labeller->cgroup_ids);
	u32_vec_done(&labeller->cgroups);
}

/* Stored history may have whole ones. Each is masked once, since all of a process's threads have it. */
static int add_command_line(struct task_labeller *labeller, const char *text, uint32_t *ret_index)
{
	uint32_t *id = digest_hash_ensure(&labeller->command_line_ids, digest_of(text, strlen(text)));
	_cleanup_free_ char *shown = NULL;

	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		shown = command_line_reformat(text, labeller->query->command_lines);
		if (!shown || profile_add_string(labeller->profile, shown, ret_index) < 0)
			return -ENOMEM;
		*id = *ret_index + 1;
	}
	*ret_index = *id - 1;
	return 0;
}

static int add_parents(struct task_labeller *labeller, const struct ancestor_vec *ancestors, uint32_t *ret_index)
{
	char text[ANCESTORS_MAX * (TASK_NAME_SIZE + sizeof(PARENTS_SEPARATOR "[4294967295]"))], *end = text;
	uint32_t *id;

	if (ancestors->n == 0)
		return 0;
	id = digest_hash_ensure(&labeller->parents_ids,
				digest_of(ancestors->items, ancestors->n * sizeof(struct ancestor)));
	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		VEC_FOREACH(ancestor, ancestors)
			end += sprintf(end, "%s%s[%u]", end > text ? PARENTS_SEPARATOR : "",
				       ancestor_name_for(&labeller->query->viewer, ancestor), ancestor->pid);
		if (profile_add_string(labeller->profile, text, ret_index) < 0)
			return -ENOMEM;
		*id = *ret_index + 1;
	}
	*ret_index = *id - 1;
	return 0;
}

static int add_cgroup(struct task_labeller *labeller, const char *path, struct profile_task *out)
{
	uint32_t *id = digest_hash_ensure(&labeller->cgroup_ids, digest_of(path, strlen(path)));
	const struct slice *slice = labeller->query->slice;
	struct profile *profile = labeller->profile;
	const uint32_t *strings;

	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		uint32_t added[3];

		if (profile_add_string(profile, cgroup_path_unit(path).text, &added[0]) < 0 ||
		    profile_add_string(profile, cgroup_path_container(path).text, &added[1]) < 0 ||
		    profile_add_string(profile, slice && slice->head.is_total ? "" : path, &added[2]) < 0 ||
		    u32_vec_append(&labeller->cgroups, added, ARRAY_SIZE(added)) < 0)
			return -ENOMEM;
		*id = (uint32_t)(labeller->cgroups.n - ARRAY_SIZE(added)) + 1;
	}
	strings = &labeller->cgroups.items[*id - 1];
	out->unit = strings[0];
	out->container = strings[1];
	if (labeller->query->detail >= DETAIL_THREADS)
		out->cgroup = strings[2];
	return 0;
}

static const char *name_or_unknown(const char *name)
{
	return *name ? name : UNKNOWN_NAME;
}

static int add_thread(struct task_labeller *labeller, const struct task *task, struct profile_task *out)
{
	const struct identity *identity = task->identity ?: &(struct identity){};
	const char *name = task->merged ? MERGED_NAME : name_or_unknown(task->thread_name);
	uint32_t uid = identity_uid(identity, task->uid);
	struct profile *profile = labeller->profile;
	char uid_text[16] = "";

	out->merged = task->merged;
	if ((int32_t)task->pid > 0) {
		out->pid = task->pid;
		out->tid = task->tid;
	}
	if (uid != UID_UNKNOWN)
		snprintf(uid_text, sizeof(uid_text), "%u", uid);
	if (profile_add_string(profile, uid_text, &out->uid) < 0 ||
	    profile_add_string(profile, name, &out->thread_name) < 0 ||
	    profile_add_string(profile, identity->executable ?: "", &out->executable) < 0 ||
	    add_parents(labeller, &identity->ancestors, &out->parents) < 0)
		return -ENOMEM;
	return add_command_line(labeller, identity->command_line ?: "", &out->command_line);
}

int task_labeller_fill(struct task_labeller *labeller, const struct task *task, struct profile_task *out)
{
	enum detail detail = labeller->query->detail;

	if (profile_add_string(labeller->profile, name_or_unknown(task->process_name), &out->process_name) < 0)
		return -ENOMEM;
	if (task->wait_reason != WAIT_NONE &&
	    profile_add_string(labeller->profile, wait_reason_name(task->wait_reason), &out->wait) < 0)
		return -ENOMEM;
	if (detail >= DETAIL_PROGRAMS && add_cgroup(labeller, task_cgroup_path(task), out) < 0)
		return -ENOMEM;
	return detail >= DETAIL_THREADS ? add_thread(labeller, task, out) : 0;
}
