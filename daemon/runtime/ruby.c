/* CRuby. Its JITs keep the frames that the interpreter would. */

#include "daemon/runtime/ruby.h"

static const char *const exports[] = { "ruby_run_node", NULL };

/* The garbage collector, and the compilers. A stripped file has names only for some of the ways into them. */
static const char *const shown_functions[] = {
	"rb_gc_start",
	"gc_start",
	"gc_continue",
	"gc_marks",
	"gc_sweep",
	"rb_iseq_compile_node",
	"pm_iseq_compile_node",
	"rb_parser_compile",
	"pm_parse",
	"rb_yjit_compile_iseq",
	NULL,
};

/* YJIT saves three registers when it is entered, after a frame record if it keeps one. It seldom pushes more. */
static const struct derived_rule generated_frames[] = {
	{ .kind = DERIVED_BY_SP, .cfa_words = 4 },
	{ .kind = DERIVED_BY_SP, .cfa_words = 6, .fp_words = 2 },
	{},
};

static const struct interpreter_kind interpreter = {
	.image_path = "[ruby code]",
	.symbols = { [RUBY_VERSION] = "ruby_api_version", [RUBY_THREAD_CLASS] = "rb_cThread" },
	.evaluator = RUBY_N_SYMBOLS,
	.n_hints = 3,
	.generated_frames = generated_frames,
	.builtin_files = "<internal:",
	.shown_functions = shown_functions,
	.inspect = ruby_inspect,
	.look_up = ruby_look_up,
};

static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	if (flaw == RUNTIME_HIDES_FUNCTIONS)
		return runtime_word_hidden_functions(context, "Ruby", ret);
	if (flaw != RUNTIME_LACKS_NAMES || !context->has_language_frames)
		return false;
	STRING_SET(ret->text,
		   "The generated code without names is the JIT's. Its time goes to the Ruby method that runs it.");
	return true;
}

/* A thread sleeps in the same way whatever it waits for, and one of them may poll instead. Only the C function that it
 * has called tells, and a stripped Ruby has names for few of those. */
#define CLUES_OF_THREAD (CLUE_CONDITION | CLUE_POLL)

static const struct wait_rule wait_rules[] = {
	{ IN_RUNTIME, CLUE_CONDITION, "gvl_acquire*", .reason = WAIT_LOCK },
	{ IN_RUNTIME, CLUE_CONDITION, "rb_thread_schedule*", .reason = WAIT_LOCK },
	{ IN_RUNTIME, CLUE_CONDITION, "rb_threadptr_execute_interrupts", .reason = WAIT_LOCK },
	{ IN_RUNTIME, CLUE_CONDITION, "rb_nogvl", .reason = WAIT_LOCK },
	{ IN_RUNTIME, CLUES_OF_THREAD, "rb_mut*_sleep", .next_clue = CLUE_SIGNAL },
	{ IN_RUNTIME, CLUES_OF_THREAD, "*_mut*_lock*", .reason = WAIT_LOCK },
	{ IN_RUNTIME, CLUES_OF_THREAD, "rb_mut*_synchronize*", .reason = WAIT_LOCK },
	{ IN_RUNTIME, CLUES_OF_THREAD, "*queue_push*", .reason = WAIT_LOCK },
	{ IN_RUNTIME, CLUES_OF_THREAD, "queue_do_pop*", .next_clue = CLUE_QUEUE },
	{ IN_RUNTIME, CLUES_OF_THREAD, "thread_join*", .reason = WAIT_CHILD },
	{ IN_RUNTIME, CLUES_OF_THREAD, "rb_f_sleep", .reason = WAIT_SLEEP },
	{ IN_RUNTIME, CLUES_OF_THREAD, "rb_thread_wait_for", .reason = WAIT_SLEEP },
	{ IN_LANGUAGE, CLUES_OF_THREAD, "*pop", .next_clue = CLUE_QUEUE, .file = "<internal:thread_sync>" },
	{ IN_LANGUAGE, CLUES_OF_THREAD, "*#wait", .next_clue = CLUE_SIGNAL, .file = "<internal:thread_sync>" },
	{ IN_LANGUAGE, CLUE_CONDITION, "*", .reason = WAIT_OTHER },
	{},
};

static bool is_standard_library(const char *file)
{
	return startswith(file, "<internal:") || (strstr(file, "/lib/ruby/") && !strstr(file, "/gems/"));
}

const struct runtime runtime_ruby = {
	.bit = RUBY_BIT,
	.exports = exports,
	.list_frames = ruby_list_frames,
	.interpreter = &interpreter,
	.advise = advise,
	.wait_rules = wait_rules,
	.is_standard_library = is_standard_library,
	.wait_caveat = "A fiber that waits under a scheduler has no thread, so the scheduler shows as idle.",
};
