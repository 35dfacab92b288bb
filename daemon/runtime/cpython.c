/* CPython. From 3.12 it can also call each function through a generated trampoline, which it names in a perf map. It
 * appends to a map that it finds under its pid. */

#include "daemon/runtime/cpython.h"

static const char *const exports[] = { "PyEval_EvalCode", NULL };

static const char *const map_prefixes[] = { "py::", NULL };

/* The garbage collector, and the compiler. A stripped file has names only for some of the ways into them. */
static const char *const shown_functions[] = {
	"PyGC_Collect",   "_PyGC_Collect", "gc_collect_main",   "collect_generations", "Py_CompileString",
	"_PyAST_Compile", "PyAST_Compile", "_PyParser_ASTFrom", "PyParser_ASTFrom",    NULL,
};

static const struct interpreter_kind interpreter = {
	.image_path = "[python code]",
	.symbols = {
		[CPYTHON_RUNTIME] = "_PyRuntime",
		[CPYTHON_EVALUATOR] = "_PyEval_EvalFrameDefault",
		[CPYTHON_VERSION] = "Py_Version",
		[CPYTHON_SINCE_3_10] = "PyModule_AddObjectRef",
		[CPYTHON_SINCE_3_9] = "PyFrame_GetBack",
	},
	.evaluator = CPYTHON_EVALUATOR,
	.map_prefixes = map_prefixes,
	.shown_functions = shown_functions,
	.inspect = cpython_inspect,
	.look_up = cpython_look_up,
};

static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	size_t length;

	if (flaw != RUNTIME_HIDES_FUNCTIONS)
		return false;
	runtime_word_hidden_functions(context, "Python", ret);
	length = strlen(ret->text);
	if (context->problem || context->is_recording)
		snprintf(ret->text + length, sizeof(ret->text) - length,
			 " From Python 3.12, -X perf names them in another way.");
	return true;
}

const struct runtime runtime_cpython = {
	.bit = CPYTHON_BIT,
	.exports = exports,
	.list_frames = cpython_list_frames,
	.interpreter = &interpreter,
	.advise = advise,
};
