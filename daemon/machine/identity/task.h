/* task: who took a sample: a thread, under the names that it had at the time.
 * It borrows its identity and its cgroup. It is a hash key, so it has no padding, and its names are filled up with
 * NULs. */
#pragma once

#include "daemon/capture/record.h"
#include "daemon/machine/identity/cgroups.h"
#include "daemon/machine/identity/identity.h"

struct task {
	struct identity *identity; /* NULL if it is not known */
	struct cgroup *cgroup;     /* likewise */
	uint32_t pid, tid;
	uint32_t uid;              /* see identity_uid() */
	uint16_t merged;           /* in old history: MERGED_THREADS and MERGED_PROCESSES */
	uint8_t may_be_undumpable; /* so its own user must not see it, whatever the identity says */
	uint8_t wait_reason;       /* a thread is another task for each reason that it waits for */
	char process_name[TASK_NAME_SIZE], thread_name[TASK_NAME_SIZE];
};

/* An interrupt on an otherwise idle CPU counts as a process of that name, with pid 0 and no user. */
static inline struct task task_of_interrupt(const char *name)
{
	struct task task = { .uid = UID_UNKNOWN };

	STRING_SET(task.process_name, name);
	STRING_SET(task.thread_name, name);
	return task;
}

/* Empty if it is not known. */
static inline const char *task_cgroup_path(const struct task *task)
{
	return task->cgroup && task->cgroup->path ? task->cgroup->path : "";
}
