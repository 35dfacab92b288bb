#include "daemon/unwind/walk-code.h"

#include "daemon/isa/code-flow.h"

#define LOOK_AHEAD_SIZE 256
#define RULES_PER_BLOCK_MAX 2048

/* A JIT's site keeps what its instructions showed. This rule says that they showed nothing. */
static const struct derived_rule nothing_ahead = { .kind = DERIVED_NONE, .cfa_words = 1 };

static uint64_t late_address(uint64_t pc, bool was_interrupted)
{
	return was_interrupted ? pc : pc | LATE_RULE_FOLLOWS_CALL;
}

const struct late_rule *walk_late_rule(struct walk *walk, struct frame frame, bool was_interrupted)
{
	const struct unwind_request *request = walk->request;
	uint64_t address = late_address(frame_site(frame)->address + !was_interrupted, was_interrupted);
	struct dso *dso = frame.image->kind == IMAGE_ELF ? frame_dso(frame) : NULL;
	const struct late_rule *rule;

	if (!dso)
		return NULL;
	if (frame_rule(frame))
		address |= LATE_RULE_HAS_CFI;
	rule = late_rules_get(&dso->late_rules, address);
	if (!rule && request->can_wait && jobs_request_rule(&request->catalog->jobs, dso, address))
		walk->must_wait = true;
	return rule;
}

/* NULL if the block of that address cannot be had, or not yet. */
static struct memory_view *view_at(struct walk *walk, uint64_t address)
{
	const struct unwind_request *request = walk->request;
	const struct record *record = request->record;
	const struct map *map = walk_map_at(walk, address);
	struct memory_request wanted = { record->pid, record->tid, address - address % MEMORY_BLOCK_SIZE };

	if (!map)
		return NULL;
	wanted.address = MAX(wanted.address, map->start);
	if (request->can_wait && live_memory_ask(request->memory, &wanted, record->time_ns)) {
		walk->must_wait = true;
		return NULL;
	}
	return live_memory_get(request->memory, &wanted, record->time_ns);
}

static struct cursor read_generated(void *walk, uint64_t address)
{
	const struct memory_view *view = view_at(walk, address);
	struct cursor code = {};

	if (view) {
		code = cursor_over(view->bytes.items, view->bytes.n);
		cursor_take(&code, address - view->request.address);
	}
	return code;
}

/* Only announced code is known to stay as it is. */
bool walk_look_ahead(struct walk *walk, const struct frame_state *state, struct frame frame, struct derived_rule *ret)
{
	struct derived_rule *cached = jit_rule_cache(walk->request->process->jit, frame);
	struct cursor code;

	if (cached && !derived_rules_equal(*cached, (struct derived_rule){})) {
		*ret = *cached;
		return true;
	}
	code = read_generated(walk, state->pc);
	if (code.left == 0)
		return false;
	*ret = code_flow_look_ahead(cursor_slice(code, 0, MIN(code.left, LOOK_AHEAD_SIZE)), state->arch->isa);
	if (cached && frame_site(frame)->name != 0)
		*cached = ret->kind == DERIVED_NONE ? nothing_ahead : *ret;
	return true;
}

struct late_rule walk_find_exit(struct walk *walk, const struct frame_state *state, bool was_interrupted)
{
	uint64_t address = late_address(state->pc, was_interrupted);
	struct memory_view *view = state->arch->isa == ISA_X86_64 ? view_at(walk, state->pc) : NULL;
	const struct late_rule *known = view ? late_rules_get(&view->rules, address) : NULL;
	struct late_rule rule = {};

	if (known)
		return *known;
	if (!view)
		return rule;
	rule.exit = exit_rule_find((struct code_source){ read_generated, walk }, state->pc, !was_interrupted);
	if (walk->must_wait)
		return (struct late_rule){};
	/* The views may have moved. */
	view = view_at(walk, state->pc);
	if (view && walk->request->can_wait)
		(void)late_rules_put(&view->rules, address, &rule, RULES_PER_BLOCK_MAX);
	return rule;
}
