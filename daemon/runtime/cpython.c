/* CPython. Its frames are off the native stack. From 3.12 it can call each function through a generated trampoline,
 * which it names in a perf map. It appends to a map that it finds under its pid. */

#include "daemon/runtime/runtime.h"

static const char *const exports[] = { "PyEval_EvalCode", NULL };

static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	if (flaw != RUNTIME_HIDES_FUNCTIONS)
		return false;
	STRING_SET(ret->text, "Python's own functions are not shown. From Python 3.12, start it with -X perf or "
			      "PYTHONPERFSUPPORT=1.");
	return true;
}

const struct runtime runtime_cpython = {
	.bit = 1 << 3,
	.exports = exports,
	.advise = advise,
};
