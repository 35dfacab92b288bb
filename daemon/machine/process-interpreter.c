#include "daemon/machine/process-interpreter.h"

/* A file's code can be in several maps. V8 maps a part of its own a second time, and so the largest counts. */
static bool find_origin(const struct process *process, struct interpreter_origin *origin)
{
	uint64_t largest = 0;

	VEC_FOREACH(map, &process->maps->live) {
		const struct dso *dso = mapping_loaded_dso(map->mapping);
		uint64_t size = map->end - map->start, own_address;

		if (!dso || !(dso->layout.runtimes & origin->runtime->bit) || size <= largest)
			continue;
		/* A segment need not begin or end with a page. */
		if (!dso_address_of(dso, map->file_offset + size / 2, &own_address))
			continue;
		origin->symbols = dso->layout.symbols;
		origin->load_bias = map->start + size / 2 - own_address;
		largest = size;
	}
	return largest > 0;
}

static void create_interpreter(struct process *process, struct catalog *catalog, uint32_t runtimes)
{
	struct interpreter_origin origin = {
		.runtime = runtimes_find_interpreter(runtimes),
		.uid = process_uid_at(process, FOREVER_NS),
	};

	if (!origin.runtime || !process->maps || !find_origin(process, &origin))
		return;

	process->interpreter = interpreter_new(&catalog->interpreters, &origin);
	if (process->interpreter)
		interpreter_join(process->interpreter, process->pid);
}

void process_follow_user(struct process *process)
{
	struct interpreter *shared = process->interpreter;
	uint32_t uid = process_uid_at(process, FOREVER_NS);

	if (uid == shared->uid || uid == UID_UNKNOWN)
		return;
	process->interpreter = interpreter_new_like(shared, uid);
	if (process_is_running(process)) {
		interpreter_leave(shared, process->pid);
		if (process->interpreter)
			interpreter_join(process->interpreter, process->pid);
	}
	interpreter_unref(shared);
}

void process_prepare_interpreter(struct process *process, struct catalog *catalog, uint32_t runtimes,
				 const struct record *sample)
{
	if (catalog->context.is_recording || !process_is_running(process))
		return;
	if (!process->interpreter)
		create_interpreter(process, catalog, runtimes);
	if (process->interpreter && sample->sample.copy.left == 0)
		interpreter_prepare(process->interpreter, process->pid,
				    threads_pick_running(&process->threads, process->pid), sample->time_ns);
}

bool process_await_walker(struct process *process, struct catalog *catalog, uint64_t sample_ns)
{
	const struct runtime *runtime = runtimes_find_interpreter(jit_runtimes(process->jit));

	if (!runtime || !runtime->interpreter->walker || catalog->context.is_recording || !process_is_running(process))
		return false;
	if (!process->interpreter)
		create_interpreter(process, catalog, runtime->bit);
	return process->interpreter &&
	       interpreter_await_inspection(process->interpreter, threads_pick_running(&process->threads, process->pid),
					    sample_ns);
}

void process_inherit_interpreter(struct process *child, const struct process *parent)
{
	if (!parent->interpreter)
		return;
	child->interpreter = interpreter_ref(parent->interpreter);
	interpreter_join(child->interpreter, child->pid);
}
