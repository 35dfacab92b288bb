#include "daemon/unwind/walk-generated.h"

#include "daemon/catalog/interpreters.h"

#define SEARCHED_WORDS_MAX 256

static bool returns_into_runtime(struct walk *walk, const struct frame_state *state, const struct cfi_rule *rule)
{
	uint64_t slot, return_address;
	const struct map *map;
	const struct dso *dso;

	if (!frame_return_slot(state, rule, &slot) ||
	    !frame_memory(state, slot, state->arch->word_size, &return_address))
		return false;
	map = walk_map_at(walk, return_address);
	dso = map ? mapping_loaded_dso(map->mapping) : NULL;
	return dso && (dso->layout.runtimes & walk->request->process->interpreter->runtime->bit);
}

/* Other generated code, such as that of regular expressions, is in private memory. */
static bool is_in_shared_memory(const struct walk *walk, uint64_t address)
{
	const struct map *map = walk_map_at(walk, address);
	const char *path = map ? mapping_path(map->mapping) : "";

	return startswith(path, "/dev/zero") || startswith(path, "/anon_hugepage") || startswith(path, "/SYSV");
}

static const struct cfi_rule *rule_of_evaluator(struct walk *walk, const struct frame_state *state, struct frame *shown)
{
	const struct interpreter *interpreter = walk->request->process->interpreter;
	struct runtime_symbol evaluator = interpreter->symbols[interpreter->runtime->interpreter->evaluator];
	const struct cfi_rule *rule;
	struct frame start, middle;

	if (evaluator.size == 0 || !is_in_shared_memory(walk, state->pc))
		return NULL;
	start = walk_locate(walk, interpreter->load_bias + evaluator.address);
	middle = walk_locate(walk, interpreter->load_bias + evaluator.address + evaluator.size / 2);
	rule = start.image && middle.image && middle.image->kind == IMAGE_ELF ? frame_rule(middle) : NULL;
	if (!rule)
		return NULL;
	*shown = start;
	memcpy(&walk->made_rule, rule, cfi_rule_size(rule));
	/* The code may have pushed something, so it is a guess. */
	walk->made_rule.derived_kind = DERIVED_BY_SP;
	return returns_into_runtime(walk, state, &walk->made_rule) ? &walk->made_rule : NULL;
}

const struct cfi_rule *walk_rule_of_interpreter(struct walk *walk, const struct frame_state *state, struct frame *shown)
{
	const struct interpreter *interpreter = walk->request->process->interpreter;
	const struct interpreter_kind *kind;

	if (!interpreter || state->arch->isa != ISA_X86_64)
		return NULL;
	kind = interpreter->runtime->interpreter;
	if (kind->generated_code_is_in_evaluator)
		return rule_of_evaluator(walk, state, shown);
	for (const struct derived_rule *shape = kind->generated_frames; shape && shape->kind != DERIVED_NONE; shape++)
		if (derived_rule_expand(*shape, ISA_X86_64, &walk->made_rule) &&
		    returns_into_runtime(walk, state, &walk->made_rule))
			return &walk->made_rule;
	return NULL;
}

static const struct cfi_rule *search_frame_end(struct walk *walk, const struct frame_state *state,
					       const struct runtime *runtime)
{
	const struct stack_copy stack = { state->stack_start, state->stack };
	uint64_t sp = state->registers[state->arch->sp], word = state->arch->word_size, return_address;

	/* The stack is aligned to two words. */
	for (unsigned n_words = 2; n_words <= SEARCHED_WORDS_MAX; n_words += 2) {
		struct derived_rule rule = { .kind = DERIVED_BY_SP, .cfa_words = n_words, .fp_words = 2 };
		uint64_t cfa = sp + n_words * word;

		if (runtime->may_end_generated_frame(&stack, sp, cfa) &&
		    stack_copy_read(&stack, cfa - word, &return_address) && walk_map_at(walk, return_address))
			return derived_rule_expand(rule, ISA_X86_64, &walk->made_rule) ? &walk->made_rule : NULL;
	}
	return NULL;
}

const struct cfi_rule *walk_search_frame_end(struct walk *walk, const struct frame_state *state)
{
	uint32_t runtimes = jit_runtimes(walk->request->process->jit);

	for (size_t i = 0; runtime_table[i] && state->arch->isa == ISA_X86_64; i++)
		if ((runtimes & runtime_table[i]->bit) && runtime_table[i]->may_end_generated_frame)
			return search_frame_end(walk, state, runtime_table[i]);
	return NULL;
}
