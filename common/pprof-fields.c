#include "common/pprof-fields.h"

const struct pprof_field pprof_labels[] = {
	{ "pid", offsetof(struct profile_task, pid), PPROF_U32 },
	{ "tid", offsetof(struct profile_task, tid), PPROF_U32 },
	{ "process_serial", offsetof(struct profile_task, process_serial), PPROF_U64 },
	{ "process", offsetof(struct profile_task, process_name), PPROF_STRING },
	{ "thread", offsetof(struct profile_task, thread_name), PPROF_STRING },
	{ "executable", offsetof(struct profile_task, executable), PPROF_STRING },
	{ "command_line", offsetof(struct profile_task, command_line), PPROF_STRING },
	{ "unit", offsetof(struct profile_task, unit), PPROF_STRING },
	{ "container", offsetof(struct profile_task, container), PPROF_STRING },
	{ "cgroup", offsetof(struct profile_task, cgroup), PPROF_STRING },
	{ "parents", offsetof(struct profile_task, parents), PPROF_STRING },
	{ "cpu", offsetof(struct profile_task, cpu), PPROF_STRING },
	{ "uid", offsetof(struct profile_task, uid), PPROF_STRING },
	{ "wait", offsetof(struct profile_task, wait), PPROF_STRING },
	{ "merged", offsetof(struct profile_task, merged), PPROF_U32 },
	{ "processes", offsetof(struct profile_task, n_processes), PPROF_U32 },
};

const struct pprof_field pprof_comments[] = {
	{ "event", offsetof(struct profile, event), PPROF_STRING },
	{ "samples_taken", offsetof(struct profile, samples_taken), PPROF_U64 },
	{ "samples_lost", offsetof(struct profile, samples_lost), PPROF_U64 },
	{ "samples_throttled", offsetof(struct profile, samples_throttled), PPROF_U64 },
	{ "names_pending", offsetof(struct profile, names_pending), PPROF_U64 },
	{ "frames_pending", offsetof(struct profile, frames_pending), PPROF_U64 },
	{ "samples_pending", offsetof(struct profile, samples_pending), PPROF_U64 },
	{ "runtimes", offsetof(struct profile, runtimes), PPROF_U32 },
	{ "bucket_ns", offsetof(struct profile, bucket_ns), PPROF_U64 },
};
