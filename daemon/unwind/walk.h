/* walk: one sample that is being unwound, and how its addresses become frames.
 *
 * Finding a frame can turn up something that is not ready, such as a file that is still being read. If the sample may
 * wait, that sets `must_wait` and gives no frame. Whatever is worked out after that is thrown away. */
#pragma once

#include "daemon/code/stack.h"
#include "daemon/machine/process.h"
#include "daemon/unwind/live-memory.h"
#include "daemon/unwind/step.h"

struct unwind_request {
	const struct record *record;
	struct process *process; /* NULL if it is not known */
	struct catalog *catalog;
	struct live_memory *memory;
	bool can_wait;
};

struct walk {
	const struct unwind_request *request;
	struct stack *stack;
	size_t n_kernel_frames;
	uint32_t runtimes; /* of the files that the frames are in */

	bool must_wait;
	struct mapping *awaited; /* NULL if it waits for something else than a file */

	struct code_walk *code_walks; /* the latest that the sample has asked for, or NULL */
	size_t n_stack_bytes;         /* that it can need, or 0 for all */

	struct stack_lack lack; /* as far as the frames so far tell */
	bool has_go_frames, lacks_go_caller, lacks_c_callers;

	/* Callers are mostly in the same map as their callees. */
	const struct map *last_map;
	struct dso *last_dso;

	/* On arm64, a Go leaf saves the frame pointer just below the copy. This stands in for it, or is 0. */
	uint64_t presumed_fp;

	const struct cfi_rule *rule; /* of the frame last pushed, or NULL */
	struct cfi_rule made_rule;   /* room for a rule that no table holds */
};

void walk_init(struct walk *walk, const struct unwind_request *request, struct stack *stack);

/* For a frame whose place on the stack is not known. False if the stack is full. */
static inline bool walk_push(struct walk *walk, struct frame frame)
{
	return stack_push(walk->stack, frame, 0);
}

/* Stands for callers that are known to be missing. */
static inline bool walk_push_unknown(struct walk *walk)
{
	return walk_push(walk, (struct frame){ .site = MARK_UNKNOWN });
}

/* NULL if the address is not in code. */
const struct map *walk_map_at(const struct walk *walk, uint64_t address);

/* Makes the address's map the last one. False if it has none. */
bool walk_enter_map(struct walk *walk, uint64_t address);

/* NULL if the address is not in code, or if the walk must wait. */
static inline struct dso *walk_dso_at(struct walk *walk, uint64_t address, uint64_t *ret_own_address)
{
	const struct map *map = walk->last_map;

	if (!map || address < map->start || address >= map->end) {
		if (!walk_enter_map(walk, address))
			return NULL;
		map = walk->last_map;
	}
	if (!walk->last_dso)
		return NULL;
	if (!dso_address_of(walk->last_dso, address - map->start + map->file_offset, ret_own_address))
		return NULL;
	return walk->last_dso;
}

/* The frame has no image if the address is not in code, or if the walk must wait. */
struct frame walk_locate(struct walk *walk, uint64_t address);

/* `rule` is the frame's, and may be NULL. */
static inline bool frame_is_root(struct frame frame, const struct cfi_rule *rule)
{
	return (rule && rule->is_root) || range_has(frame_layout(frame)->entry, frame_site(frame)->address);
}

/* Whether the caller's address is exact, rather than after a call. */
static inline bool rule_interrupts_caller(const struct cfi_rule *rule)
{
	return rule->is_signal_frame || rule->derived_kind == DERIVED_GO_INTERRUPT;
}
