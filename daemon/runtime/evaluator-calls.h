/* evaluator-calls: finds the native frames of the C function that runs a language's frames. */
#pragma once

#include "daemon/runtime/runtime.h"

struct evaluator {
	uint32_t runtime;
	struct runtime_symbol symbol;
	const struct runtime_symbol *callers; /* the functions that call it, if they are known */
	size_t n_callers;
};

struct evaluator_calls {
	uint64_t stack_pointers[RECIPE_FRAMES_MAX + 2]; /* innermost first */
	size_t n;
	bool has_leaf;          /* the first is the innermost native frame */
	uint64_t first_address; /* where the first is, in its file */
};

/* The compiler moves the evaluator's rare paths out of its range, and a stripped file does not say where. So if there
 * are fewer calls than expected, any of the runtime's frames that has the evaluator's size and
 * one of its callers counts too. */
void evaluator_calls_find(const struct frame_evidence *evidence, struct evaluator evaluator, size_t n_expected,
			  struct evaluator_calls *ret);
