#include "daemon/unwind/walk.h"

#include "daemon/machine/process-interpreter.h"
#include "daemon/machine/process-jit.h"

void walk_init(struct walk *walk, const struct unwind_request *request, struct stack *stack)
{
	/* The rule is large, and is filled before it is used. */
	memset(walk, 0, offsetof(struct walk, made_rule));
	walk->request = request;
	walk->stack = stack;
	stack->depth = 0;
	stack->has_user_frames = false;
	stack->is_truncated = false;
}

const struct map *walk_map_at(const struct walk *walk, uint64_t address)
{
	const struct unwind_request *request = walk->request;

	if (!request->process)
		return NULL;
	return maps_find(request->process->maps, address, request->record->time_ns);
}

bool walk_enter_map(struct walk *walk, uint64_t address)
{
	const struct map *map = walk_map_at(walk, address);
	struct dso *dso;

	if (!map)
		return false;
	process_open_mapping(walk->request->process, map->mapping);
	dso = mapping_dso(map->mapping);
	if (dso) {
		walk->runtimes |= dso->layout.runtimes;
	} else if (walk->request->can_wait) {
		walk->must_wait = true;
		walk->awaited = map->mapping;
	} else {
		dso = mapping_unread_dso(map->mapping);
	}
	walk->last_map = map;
	walk->last_dso = dso;
	return true;
}

static struct frame locate_generated(struct walk *walk, const struct map *map, uint64_t address)
{
	const struct unwind_request *request = walk->request;
	uint64_t time_ns = request->record->time_ns;
	struct jit *jit;

	/* A perf map would only say what was there at some other time. */
	if (process_walks_code_at(request->process, address))
		return (struct frame){};
	jit = process_jit(request->process, request->catalog);
	if (!jit)
		return (struct frame){};
	if (request->can_wait && process_prepare_jit(request->process, time_ns))
		walk->must_wait = true;
	if (request->can_wait && process_await_walker(request->process, request->catalog, time_ns))
		walk->must_wait = true;
	if (walk->must_wait)
		return (struct frame){};
	if (map->begin_ns <= request->process->begin_ns)
		jit_inherit_name(jit, address);
	return jit_frame(jit, address, time_ns, map->start);
}

struct frame walk_locate(struct walk *walk, uint64_t address)
{
	uint64_t own_address;
	struct dso *dso = walk_dso_at(walk, address, &own_address);

	if (!dso)
		return (struct frame){};
	if (dso->image->kind == IMAGE_JIT)
		return locate_generated(walk, walk->last_map, address);
	return dso_frame(dso, own_address);
}
