#include "common/profile.h"
#include "daemon/machine/machine-private.h"

/* The next program's first lines can bear a time from just before its exec. */
void process_end_jit(const struct process *process)
{
	jit_end(process->jit, ns_minus(process->end_ns, process->has_successor ? file_time_lag_ns() : 0));
}

struct jit *process_jit(struct process *process, struct catalog *catalog)
{
	if (!process->jit) {
		process->jit = jit_new(catalog);
		if (!process_is_running(process))
			process_end_jit(process);
	}
	return process->jit;
}

/* V8 and .NET, by the names that they ship under. */
static bool always_keeps_frame_pointers(const char *file_name)
{
	static const char *const prefixes[] = { "node", "libnode", "libv8", "deno", "chrom", "electron", "libcoreclr" };

	ARRAY_FOREACH(prefix, prefixes)
		if (startswith(file_name, *prefix))
			return true;
	return false;
}

/* A runtime maps its jitdump file so that a record reveals the path. */
void process_read_jit(const struct process *process)
{
	struct jit_owner owner = {
		.pid = process->pid,
		.tid = threads_pick_running(&process->threads, process->pid),
		.uid = identity_uid(process->identity, owners_at(&process->owners, FOREVER_NS)),
		.began_ns = process->began_with_exec ? process->begin_ns : process->identity->seen_ns,
	};

	VEC_FOREACH(map, &process->maps->live) {
		const char *path = mapping_path(map->mapping), *name = path_name(path);

		owner.keeps_frame_pointers |= always_keeps_frame_pointers(name);
		owner.is_java |= streq(name, JAVA_LIBRARY);
		if (startswith(name, "jit-") && endswith(name, ".dump"))
			owner.dump_path = path;
	}
	jit_read(process->jit, &owner);
}
