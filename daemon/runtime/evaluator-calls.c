#include "daemon/runtime/evaluator-calls.h"

static bool is_in_range(struct evaluator evaluator, const struct native_frame *native)
{
	return (native->runtimes & evaluator.runtime) &&
	       native->address - evaluator.symbol.address < evaluator.symbol.size;
}

/* Of the outermost call, which is past its prologue. 0 if there is none. */
static uint64_t frame_size(const struct frame_evidence *evidence, struct evaluator evaluator)
{
	struct native_frame native;
	uint64_t size = 0;

	for (size_t level = 0; evidence->native_frame(evidence, level, &native); level++)
		if (is_in_range(evaluator, &native) && native.size != 0)
			size = native.size;
	return size;
}

static void find(const struct frame_evidence *evidence, struct evaluator evaluator, uint64_t size,
		 struct evaluator_calls *ret)
{
	struct native_frame native;

	ret->n = 0;
	ret->has_leaf = false;
	ret->first_address = 0;
	for (size_t level = 0; evidence->native_frame(evidence, level, &native); level++) {
		bool has_size = size != 0 && native.size == size && (native.runtimes & evaluator.runtime);

		if (ret->n == ARRAY_SIZE(ret->stack_pointers))
			return;
		if (!has_size && !is_in_range(evaluator, &native))
			continue;
		ret->has_leaf |= level == 0;
		if (ret->n == 0)
			ret->first_address = native.address;
		ret->stack_pointers[ret->n++] = native.stack_pointer;
	}
}

void evaluator_calls_find(const struct frame_evidence *evidence, struct evaluator evaluator, size_t n_expected,
			  struct evaluator_calls *ret)
{
	find(evidence, evaluator, 0, ret);
	if (ret->n < n_expected)
		find(evidence, evaluator, frame_size(evidence, evaluator), ret);
}
