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

/* Its own locks are semaphores. Before 3.11 a method's name lacks its class. */
static const struct wait_rule wait_rules[] = {
	{ IN_RUNTIME, CLUE_FUTEX, "_queue_SimpleQueue_get*", .next_clue = CLUE_QUEUE },
	{ IN_NATIVE, CLUE_FUTEX, "*", .next_clue = CLUE_QUEUE, .file = "*/_queue.*" },
	{ IN_RUNTIME, CLUE_CONDITION, "*", .reason = WAIT_LOCK }, /* the GIL */
	{ IN_LANGUAGE, CLUE_FUTEX, "*wait", .next_clue = CLUE_SIGNAL, .file = "*/threading.py" },
	{ IN_LANGUAGE, CLUE_FUTEX, "*_wait_for_tstate_lock", .reason = WAIT_CHILD, .file = "*/threading.py" },
	{ IN_LANGUAGE, CLUE_FUTEX, "*join", .reason = WAIT_CHILD, .file = "*/threading.py" },
	{ IN_LANGUAGE, CLUE_FUTEX, "_shutdown", .reason = WAIT_CHILD, .file = "*/threading.py" },
	{ IN_LANGUAGE, CLUE_FUTEX, "_worker", .reason = WAIT_IDLE, .file = "*/futures/thread.py" },
	{ IN_LANGUAGE, CLUE_FUTEX, "*", .next_clue = CLUE_LOCK, .file = "*/multiprocessing/*" },
	{ IN_LANGUAGE, CLUE_FUTEX, "*", .reason = WAIT_LOCK },
	{ IN_LANGUAGE, CLUE_SIGNAL, "*acquire", .reason = WAIT_LOCK, .file = "*/threading.py" },
	{ IN_LANGUAGE, CLUE_SIGNAL, "*put", .reason = WAIT_LOCK, .file = "*/queue.py" },
	{ IN_LANGUAGE, CLUE_SIGNAL, "*get", .next_clue = CLUE_QUEUE, .file = "*/queue.py" },
	{ IN_LANGUAGE, CLUE_SIGNAL, "*", .reason = WAIT_OTHER, .file = "*/futures/_base.py" },
	{ IN_LANGUAGE, CLUE_LOCK, "*get", .reason = WAIT_IDLE, .file = "*/multiprocessing/queues.py" },
	{},
};

static bool is_standard_library(const char *file)
{
	return (strstr(file, "/python3.") && !strstr(file, "-packages/")) || startswith(file, "<frozen ");
}

const struct runtime runtime_cpython = {
	.bit = CPYTHON_BIT,
	.exports = exports,
	.list_frames = cpython_list_frames,
	.interpreter = &interpreter,
	.advise = advise,
	.wait_rules = wait_rules,
	.is_standard_library = is_standard_library,
	.wait_caveat = "An asyncio task or a greenlet that waits has no thread, so its event loop shows as idle.",
};
