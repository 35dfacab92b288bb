#include "daemon/query/selection.h"

#include "common/cgroup-path.h"
#include "common/coverage.h"
#include "common/text.h"

void selection_done(struct selection *selection)
{
	ancestor_vec_done(&selection->holders);
}

/* An ancestor that ended long ago is not the process that has its pid in the period. */
static bool is_wanted_parent(const struct selection *selection, struct ancestor ancestor, bool is_of_this_run)
{
	bool pid_has_holder = false;

	if (!id_list_has(&selection->filter->pids, ancestor.pid))
		return false;
	VEC_FOREACH(holder, &selection->holders) {
		if (holder->serial == ancestor.serial)
			return true;
		pid_has_holder |= holder->pid == ancestor.pid;
	}
	return !pid_has_holder || ancestor.serial == 0 || !is_of_this_run;
}

static bool process_matches(const struct selection *selection, const struct task *task, bool is_of_this_run)
{
	const struct filter *filter = selection->filter;

	if (filter->pids.n == 0 || id_list_has(&filter->pids, task->pid))
		return true;
	if (filter->children && task->identity)
		VEC_FOREACH(ancestor, &task->identity->ancestors)
			if (is_wanted_parent(selection, *ancestor, is_of_this_run))
				return true;
	return false;
}

/* The kernel cuts names short, so a longer one matches what is left of it. So does a name as profctl shows it. */
static bool is_name(const char *name, const char *wanted)
{
	char shown[TEXT_ESCAPED_SIZE(TASK_NAME_SIZE)];

	text_escape(name, shown);
	return strncmp(name, wanted, TASK_NAME_SIZE - 1) == 0 || streq(shown, wanted) ||
	       name_matches_glob(shown, wanted);
}

static bool name_matches(const char *name, const char *wanted)
{
	return name_list_any(wanted, is_name, name);
}

static bool thread_matches(const struct filter *filter, const struct task *task)
{
	return (filter->tids.n == 0 || id_list_has(&filter->tids, task->tid)) &&
	       (!*filter->comm || name_matches(task->process_name, filter->comm) ||
		name_matches(task->thread_name, filter->comm));
}

static bool program_matches(const struct filter *filter, const struct task *task)
{
	const char *path = task_cgroup_path(task);

	if (*filter->container) {
		if (!cgroup_path_is_in_container(path, filter->container, filter->unit))
			return false;
	} else if (*filter->unit && !cgroup_path_is_in_unit(path, filter->unit)) {
		return false;
	}
	return (!*filter->cgroup || (*path && cgroup_path_is_under(path, filter->cgroup))) &&
	       (!filter->has_uid || identity_uid(task->identity, task->uid) == filter->uid);
}

bool selection_judge(struct selection *selection, const struct task *task, bool is_of_this_run)
{
	struct debugger debugger =
		task->may_be_undumpable ? DEBUGGER_NONE : identity_debugger(task->identity, task->uid);
	unsigned failed;

	if (!selection_has_reason(selection, task->wait_reason) || !viewer_may_see(selection->viewer, debugger) ||
	    !program_matches(selection->filter, task))
		return false;
	failed = (process_matches(selection, task, is_of_this_run) ? 0 : MERGED_PROCESSES) |
		 (thread_matches(selection->filter, task) ? 0 : MERGED_THREADS);
	if ((failed & ~task->merged) == 0)
		selection->merged |= task->merged;
	return failed == 0;
}
