/* V8, the JavaScript engine of node and Chromium. All its tiers of generated code keep frame pointers. */

#include "daemon/runtime/v8-heap.h"

static const char *const exports[] = {
	"v8dbg_off_fp_function",                                /* node's data for debuggers */
	"_ZN2v87Isolate10InitializeEPS0_RKNS0_12CreateParamsE", /* v8::Isolate::Initialize() */
	"ChromeMain",                                           /* Chromium hides V8's own symbols */
	NULL,
};

static const char *const map_prefixes[] = {
	"JS:", "Script:", "Eval:", "Function:", "LazyCompile:", "InterpretedFunction:", NULL
};

/* node is mostly linked with libuv, OpenSSL, zlib and more. The last two are in perf maps. */
static const char *const own_names[] = { "v8::",      "node::",   "Builtins_",        "std::", "heap::", "cppgc::",
					 "unibrow::", "Builtin:", "BytecodeHandler:", NULL };

static const char *const shown_functions[] = { "v8::internal::Heap::CollectGarbage", "v8::internal::Compiler::", NULL };

static const struct interpreter_kind interpreter = {
	.image_path = "[javascript code]",
	.symbols = {
		[V8_TAGGED_SIZE] = "v8dbg_TaggedSize",
		[V8_FUNCTION_TYPE] = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
		[V8_SCOPE_TYPE] = "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
		[V8_SCRIPT_TYPE] = "v8dbg_type_Script__SCRIPT_TYPE",
		[V8_CODE_TYPE] = "v8dbg_type_Code__CODE_TYPE",
		[V8_FEEDBACK_TYPE] = "v8dbg_type_FeedbackVector__FEEDBACK_VECTOR_TYPE",
		[V8_MAJOR] = "_ZN2v88internal7Version6major_E",
		[V8_MINOR] = "_ZN2v88internal7Version6minor_E",
	},
	.has_native_frames = true,
	.interpreted_frame = "InterpreterEntryTrampoline",
	.hidden_version = "V8",
	.map_prefixes = map_prefixes,
	.own_names = own_names,
	.shown_functions = shown_functions,
	.inspect = v8_inspect,
	.look_up = v8_look_up,
	.state = &v8_heap_kind,
};

/* The flags help only where the copier does not. */
static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	const char *problem = context->is_recording ? "A recording does not hold them." : context->problem;

	if (flaw != RUNTIME_LACKS_NAMES)
		return false;
	if (context->has_language_frames && !problem) {
		STRING_SET(ret->text,
			   "Some generated code lacks names. It is WebAssembly or a regular expression, or was sampled "
			   "before profd followed the process, or under C code that has no frame pointers.");
		return true;
	}
	snprintf(ret->text, sizeof(ret->text),
		 "JavaScript functions lack names. %s%sStart node with --perf-basic-prof, and add "
		 "--interpreted-frames-native-stack for those not yet compiled.",
		 problem ?: "", problem ? " " : "");
	return true;
}

static const struct wait_rule wait_rules[] = {
	{ IN_RUNTIME, CLUE_EPOLL, "node::SyncProcessRunner::*", .reason = WAIT_CHILD },
	{ IN_RUNTIME, CLUE_CONDITION, "v8::internal::FutexEmulation::*", .reason = WAIT_OTHER }, /* Atomics.wait() */
	{},
};

static bool is_standard_library(const char *file)
{
	return startswith(file, "node:");
}

const struct runtime runtime_v8 = {
	.bit = V8_BIT,
	.exports = exports,
	.truncates_map = true,
	.frame_pointers = FRAME_POINTERS_KEPT,
	.list_frames = v8_list_frames,
	.interpreter = &interpreter,
	.advise = advise,
	.map_hint = "node with --perf-basic-prof",
	.wait_rules = wait_rules,
	.has_idle_helpers = true,
	.is_standard_library = is_standard_library,
	.wait_caveat = "A promise or a callback that waits has no thread, so the event loop shows as idle.",
};
