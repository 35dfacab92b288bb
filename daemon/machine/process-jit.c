#include "daemon/machine/process-jit.h"

#include "common/profile.h"
#include "daemon/runtime/jit-files.h"
#include "daemon/runtime/runtime.h"

/* The next program's first lines can bear a time from just before its exec. */
void process_end_jit(const struct process *process)
{
	jit_end(process->jit, ns_minus(process->end_ns, process->has_successor ? file_time_lag_ns() : 0));
}

struct jit *process_jit(struct process *process, struct catalog *catalog)
{
	if (!process->jit) {
		process->jit = jit_new(&catalog->jits);
		if (process->jit && process->parents_jit)
			jit_set_parent(process->jit, TAKE_PTR(process->parents_jit), process->begin_ns);
		if (!process_is_running(process))
			process_end_jit(process);
	}
	return process->jit;
}

static void widen(struct address_range *range, struct address_range other)
{
	if (other.end == 0)
		return;
	if (range->end == 0 || other.start < range->start)
		range->start = other.start;
	range->end = MAX(range->end, other.end);
}

void process_note_map(struct process *process, const struct map_record *map)
{
	jit_expect_file(process->jit);
	/* An executable stack would stretch the span over all that lies below it. */
	if (startswith(map->path, "[stack"))
		return;
	if (map_path_is_anonymous(map->path) || startswith(map->path, "/memfd:"))
		widen(&process->generated, (struct address_range){ map->start, map->end });
}

void process_note_exec(struct process *process, uint64_t time_ns)
{
	process->exec_ns = time_ns;
	widen(&process->generated_earlier, process->generated);
	process->generated = (struct address_range){};
}

static bool reuses_addresses(const struct process *process)
{
	return process->generated.start < process->generated_earlier.end &&
	       process->generated_earlier.start < process->generated.end;
}

/* No frame need be in the runtime's own file, so this has it read. */
static void find_runtimes(const struct process *process)
{
	uint32_t runtimes = 0;
	bool is_complete = true;

	VEC_FOREACH(map, &process->maps->live) {
		const struct dso *dso;

		if (map->end - map->start < RUNTIME_CODE_MIN)
			continue;
		process_open_mapping(process, map->mapping);
		dso = mapping_dso(map->mapping);
		if (dso)
			runtimes |= dso->image->runtimes;
		else
			is_complete = false;
	}
	jit_set_runtimes(process->jit, runtimes, is_complete);
}

/* perf's child has this name until it executes the command. */
static bool was_started_by_perf(const struct process *process)
{
	return process->began_with_exec && process->earlier &&
	       streq(threads_name_at(&process->earlier->threads, process->pid, process->begin_ns), "perf-exec");
}

/* A runtime maps its jitdump file so that a record reveals the path. */
static void read_jit(const struct process *process)
{
	struct jit_owner owner = {
		.pid = process->pid,
		.tid = threads_pick_running(&process->threads, process->pid),
		.uid = process_uid_at(process, FOREVER_NS),
		.began_ns = MAX(process->exec_ns, process->identity->seen_ns),
		.reuses_addresses = reuses_addresses(process),
		.was_started_by_perf = was_started_by_perf(process),
	};

	VEC_FOREACH(map, &process->maps->live) {
		const char *path = mapping_path(map->mapping);

		if (jit_dump_name_is_possible(path_name(path)))
			owner.dump_path = path;
	}
	jit_read(process->jit, &owner);
}

bool process_prepare_jit(const struct process *process, uint64_t time_ns)
{
	struct jit *jit = process->jit;
	bool needs_reading = jit_is_behind(jit, time_ns) && !jit_is_reading(jit);

	/* Its functions are named from its memory, and it has had nothing to add to that. */
	if (process->interpreter && jit_knows_runtimes(jit) && jit_has_just_lacked_file(jit, time_ns))
		return false;
	/* A process can load a runtime at any time. */
	if (needs_reading || !jit_knows_runtimes(jit))
		find_runtimes(process);
	if (needs_reading)
		read_jit(process);
	return !jit_knows_runtimes(jit) || jit_keeps_waiting(jit, time_ns);
}

/* The parent's file is read now, since nothing tells later which of its lines were there at the fork. */
void process_inherit_jit(struct process *child, struct process *parent, struct catalog *catalog)
{
	child->generated = parent->generated;
	if (parent->generated.end == 0 || !parent->maps || !process_jit(parent, catalog))
		return;
	(void)process_prepare_jit(parent, child->begin_ns);
	child->parents_jit = jit_add_heir(parent->jit);
}
