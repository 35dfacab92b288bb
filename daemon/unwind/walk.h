/* The unwinder's parts. unwind.c chooses among them; walk.c goes through stack bytes, by the rules of walk-rules.c,
 * with walk-plain.c as a short cut; and where the copy ends, walk-chain.c goes on along the kernel's frame pointers.
 */
#pragma once

#include "daemon/unwind/step.h"
#include "daemon/unwind/unwind.h"

enum walk_end {
	END_ROOT,
	END_OF_BYTES, /* the caller lies beyond them, or on another stack */
	END_LOST,
};

struct walk {
	const struct unwind_request *request;
	struct stack *stack;

	bool must_wait;
	struct mapping *awaited; /* if that is what for */

	/* Callers are mostly in the same map as their callees. */
	const struct map *last_map;
	struct dso *last_dso;

	/* On arm64, a Go leaf saves the frame pointer just below the copy. This stands in for it, or is 0. */
	uint64_t presumed_fp;

	const struct cfi_rule *rule; /* of the frame last pushed */
	struct cfi_rule made_rule;
};

static inline bool walk_push(struct walk *walk, struct frame frame)
{
	struct stack *stack = walk->stack;

	if (stack->depth == STACK_DEPTH_MAX)
		return false;
	stack->frames[stack->depth++] = frame;
	return true;
}

const struct map *walk_map_at(const struct walk *walk, uint64_t address);

/* Makes the address's map the last one, if it has any. */
bool walk_enter_map(struct walk *walk, uint64_t address);

/* NULL if the address is not in code, or if the walk must wait. */
static inline struct dso *walk_dso_at(struct walk *walk, uint64_t address, uint64_t *ret_own_address)
{
	const struct map *map = walk->last_map;

	if ((!map || address < map->start || address >= map->end) && !walk_enter_map(walk, address))
		return NULL;
	map = walk->last_map;
	if (!walk->last_dso ||
	    !dso_address_of(walk->last_dso, address - map->start + map->file_offset, ret_own_address))
		return NULL;
	return walk->last_dso;
}

/* The frame has no image if the address is not in code, or if the walk must wait. */
struct frame walk_locate(struct walk *walk, uint64_t address);

/* From the CFI, or else from what else is known of the file. */
const struct cfi_rule *walk_file_rule(struct walk *walk, const struct arch *arch, struct frame frame);

/* For code of which nothing is known: its frame pointer if that passes the checks, or a JIT's instructions. */
const struct cfi_rule *walk_guess_rule(struct walk *walk, const struct frame_state *state, struct frame frame,
				       bool was_interrupted);

const struct cfi_rule *walk_rule_in_clone(struct walk *walk, const struct frame_state *state);

/* The true rule if the state is in glibc's arm64 resolver for lazy binding, and otherwise `rule`. */
const struct cfi_rule *walk_mend_resolver_rule(struct walk *walk, const struct frame_state *state,
					       const struct cfi_rule *rule);

/* Pushes the leaf and its callers. After END_OF_BYTES, `state` is that of the last frame. */
enum walk_end walk_from_leaf(struct walk *walk, struct frame_state *state);

/* Pushes the frame that the state returns to and its callers, if short rules lead from there to a root. Otherwise it
 * pushes nothing. */
bool walk_plain_callers(struct walk *walk, const struct frame_state *state);
struct short_rule rule_shorten(const struct arch *arch, const struct cfi_rule *rule);

/* These say whether they reached a root. The first is for a sample that has nothing but the chain. The second goes on
 * from the last frame, whose state is `last`. */
bool walk_whole_chain(struct walk *walk, struct cursor chain);
bool walk_rest_of_chain(struct walk *walk, const struct frame_state *leaf, const struct frame_state *last,
			const struct cfi_rule *rule);

/* Turns the whole stack of a precise sample's interrupt into that of its event. */
void walk_undo_skid(struct walk *walk, size_t n_kernel_frames);

static inline bool frame_is_root(struct frame frame, const struct cfi_rule *rule)
{
	return (rule && rule->is_root) || range_has(frame_layout(frame)->entry, frame_site(frame)->address);
}

/* Whether the caller's address is exact, rather than after a call. */
static inline bool rule_interrupts_caller(const struct cfi_rule *rule)
{
	return rule->is_signal_frame || rule->derived_kind == DERIVED_GO_INTERRUPT;
}

/* Where a Go function that has a frame saves its caller's frame pointer, and points its own. */
static inline uint64_t go_frame_pointer_slot(const struct frame_state *state, const struct cfi_rule *rule)
{
	const struct arch *arch = state->arch;
	uint64_t sp = state->registers[arch->sp], word = arch->word_size;

	return arch->link ? sp - word : sp + (uint64_t)rule->cfa.offset - 2 * word;
}
