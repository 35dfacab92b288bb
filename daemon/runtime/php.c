/* PHP. Without opcache, its functions and their strings last only as long as a request. */

#include "daemon/runtime/php.h"

static const char *const exports[] = { "zend_execute_ex", NULL };

/* The cycle collector, and the compiler. */
static const char *const shown_functions[] = { "zend_gc_collect_cycles", "compile_file", "compile_string", NULL };

static const struct interpreter_kind interpreter = {
	.image_path = "[php code]",
	.symbols = {
		[PHP_GLOBALS] = "executor_globals",
		[PHP_EVALUATOR] = "execute_ex",
		[PHP_MODULES] = "module_registry",
		[PHP_RESUME] = "zend_generator_resume",
		[PHP_EXECUTE] = "zend_execute",
		[PHP_CALL] = "zend_call_function",
	},
	.evaluator = PHP_EVALUATOR,
	.n_hints = 3,
	.copies_lines = true,
	.generated_code_is_in_evaluator = true,
	/* That keeps the globals in each thread. */
	.hidden_version = "thread-safe PHP",
	.builtin_files = PHP_BUILTIN_FILE,
	.shown_functions = shown_functions,
	.inspect = php_inspect,
	.look_up = php_look_up,
};

static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	if (flaw == RUNTIME_HIDES_FUNCTIONS)
		return runtime_word_hidden_functions(context, "PHP", ret);
	if (!context->has_language_frames || (flaw != RUNTIME_LACKS_NAMES && flaw != RUNTIME_CUTS_STACKS))
		return false;
	STRING_SET(ret->text,
		   flaw == RUNTIME_LACKS_NAMES
			   ? "The generated code without names is that of regular expressions. No setting names it."
			   : "Native stacks end in the code of regular expressions. PHP's own functions are whole.");
	return true;
}

const struct runtime runtime_php = {
	.bit = PHP_BIT,
	.exports = exports,
	.frame_pointers = FRAME_POINTERS_NOT_KEPT,
	.list_frames = php_list_frames,
	.interpreter = &interpreter,
	.advise = advise,
};
