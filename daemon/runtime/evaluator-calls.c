#include "daemon/runtime/evaluator-calls.h"

static bool has_its_caller(const struct frame_evidence *evidence, struct evaluator evaluator, size_t level)
{
	struct native_frame caller;

	for (size_t i = 0; i < evaluator.n_callers && evidence->native_frame(evidence, level + 1, &caller); i++)
		if (native_frame_is_in(&caller, evaluator.runtime, evaluator.callers[i]))
			return true;
	return false;
}

/* `size` is that of the evaluator's frame, or 0. */
static bool is_like_it(const struct frame_evidence *evidence, struct evaluator evaluator, uint64_t size, size_t level)
{
	struct native_frame native;

	if (!evidence->native_frame(evidence, level, &native) || !(native.runtimes & evaluator.runtime))
		return false;
	if (evaluator.n_callers == 0)
		return size != 0 && native.size == size;
	return (size == 0 || native.size == size) && has_its_caller(evidence, evaluator, level);
}

/* Of the outermost call, which is past its prologue. 0 if there is none. */
static uint64_t frame_size(const struct frame_evidence *evidence, struct evaluator evaluator)
{
	struct native_frame native;
	uint64_t size = 0;

	for (size_t level = 0; evidence->native_frame(evidence, level, &native); level++)
		if (native_frame_is_in(&native, evaluator.runtime, evaluator.symbol) && native.size != 0)
			size = native.size;
	return size;
}

static void find(const struct frame_evidence *evidence, struct evaluator evaluator, bool takes_likenesses,
		 struct evaluator_calls *ret)
{
	uint64_t size = takes_likenesses ? frame_size(evidence, evaluator) : 0;
	struct native_frame native;

	ret->n = 0;
	ret->has_leaf = false;
	ret->first_address = 0;
	for (size_t level = 0; evidence->native_frame(evidence, level, &native); level++) {
		bool is_alike = takes_likenesses && is_like_it(evidence, evaluator, size, level);

		if (ret->n == ARRAY_SIZE(ret->stack_pointers))
			return;
		if (!is_alike && !native_frame_is_in(&native, evaluator.runtime, evaluator.symbol))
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
	find(evidence, evaluator, false, ret);
	if (ret->n < n_expected)
		find(evidence, evaluator, true, ret);
}
