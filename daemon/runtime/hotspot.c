/* HotSpot, the JVM of OpenJDK. Its own tables give its frames (hotspot.h). Where they cannot be read, as in a
 * recording, there are frame pointers and a perf map. Its compilers use the frame pointer as an ordinary register
 * unless an option forbids that. It writes the map only when it is asked to, or as it exits. */

#include "daemon/runtime/hotspot.h"

/* A boolean option is written -XX:+NAME or -XX:-NAME. */
#define OPTION_PREFIX "-XX:"
#define FRAME_POINTER_OPTION "PreserveFramePointer"

static const char *const exports[] = { "gHotSpotVMStructs", NULL };

/* The collector and the compilers have threads of their own, which have no methods on their stacks. */
static const char *const shown_functions[] = { NULL };

static const struct interpreter_kind interpreter = {
	.image_path = "[java code]",
	.symbols = {
		[HOTSPOT_FIELDS] = "gHotSpotVMStructs",
		[HOTSPOT_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
		[HOTSPOT_TYPES] = "gHotSpotVMTypes",
		[HOTSPOT_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	},
	.shown_functions = shown_functions,
	.inspect = hotspot_inspect,
	.state = &hotspot_state,
	.walker = &hotspot_walker,
};

/* An environment variable can hold many options, of which the last wins. */
static void apply_options(const char *options, bool *is_set)
{
	const char *name = strstr(options, FRAME_POINTER_OPTION);

	for (; name; name = strstr(name + 1, FRAME_POINTER_OPTION)) {
		const char *sign;

		if ((size_t)(name - options) <= strlen(OPTION_PREFIX))
			continue;
		sign = name - 1;
		if (startswith(sign - strlen(OPTION_PREFIX), OPTION_PREFIX))
			*is_set = *sign == '+';
	}
}

static void apply_strings_with_prefix(struct cursor strings, const char *prefix, bool *is_set)
{
	while (strings.left > 0 && !strings.failed) {
		const char *string = cursor_string(&strings);

		if (startswith(string, prefix))
			apply_options(string, is_set);
	}
}

/* The sources are in the order in which Java reads them, and a later one overrides an earlier. */
static bool is_told_to_keep_frame_pointers(struct cursor arguments, struct cursor environment)
{
	bool is_set = false;

	apply_strings_with_prefix(environment, "JAVA_TOOL_OPTIONS=", &is_set);
	apply_strings_with_prefix(environment, "JDK_JAVA_OPTIONS=", &is_set);
	apply_strings_with_prefix(arguments, OPTION_PREFIX, &is_set);
	apply_strings_with_prefix(environment, "_JAVA_OPTIONS=", &is_set);
	return is_set;
}

/* The flags help only where the JVM's tables cannot be read. */
static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	const char *reason = context->problem ?: "profd could not read the JVM's own tables.", *caveat = "";

	if (context->is_recording) {
		reason = "A recording does not hold the JVM's own tables.";
		caveat = " In a recording, the flag counts only while the JVM still runs, or if it is on perf's "
			 "command line.";
	}
	switch (flaw) {
	case RUNTIME_LACKS_NAMES:
		snprintf(
			ret->text, sizeof(ret->text),
			"Java's methods lack names. %s Run 'jcmd %u Compiler.perfmap', which also names the samples so "
			"far, or start it with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit.",
			reason, context->pid);
		return true;
	case RUNTIME_CUTS_STACKS:
		snprintf(ret->text, sizeof(ret->text),
			 "Stacks end in Java's methods. Start it with -XX:+%s, on its command line or in "
			 "JAVA_TOOL_OPTIONS.%s",
			 FRAME_POINTER_OPTION, caveat);
		return true;
	case RUNTIME_CUTS_OWN_STACKS:
		STRING_SET(
			ret->text,
			"Stacks end in Java's methods. They are deeper than profd copies, belong to a virtual thread "
			"that has been parked, or were taken just before the JVM ended. No flag changes that.");
		return true;
	default:
		return false;
	}
}

/* Every wait is a condition variable, so a method that waits without having asked to is at a monitor. */
static const struct wait_rule wait_rules[] = {
	{ IN_RUNTIME, CLUE_CONDITION, "ObjectMonitor::*[Ee]nter*", .reason = WAIT_LOCK },
	{ IN_RUNTIME, CLUE_FUTEX | CLUE_CONDITION, "SafepointSynchronize::block*", .reason = WAIT_OTHER },
	{ IN_RUNTIME, CLUE_CONDITION, "VMThread::execute*", .reason = WAIT_OTHER },
	{ IN_LANGUAGE, CLUE_CONDITION, "java.lang.Thread.sleep*", .reason = WAIT_SLEEP },
	{ IN_LANGUAGE, CLUE_CONDITION, "java.lang.ref.Reference.waitFor*", .reason = WAIT_IDLE },
	{ IN_LANGUAGE, CLUE_CONDITION, "java.lang.Object.wait*", .next_clue = CLUE_SIGNAL },
	{ IN_LANGUAGE, CLUE_CONDITION, "*.misc.Unsafe.park", .next_clue = CLUE_SIGNAL },
	{ IN_LANGUAGE, CLUE_CONDITION, "java.lang.VirtualThread.takeVirtualThreadListToUnblock", .reason = WAIT_IDLE },
	{ IN_LANGUAGE, CLUE_CONDITION, "[!\\[]*", .reason = WAIT_LOCK },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.util.concurrent.locks.*Lock.*[Ll]ock*", .reason = WAIT_LOCK },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.util.concurrent.Semaphore.*", .reason = WAIT_LOCK },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.util.concurrent.*Queue.put", .reason = WAIT_LOCK },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.util.concurrent.*[Qq]ue*.take*", .next_clue = CLUE_QUEUE },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.util.concurrent.*[Qq]ue*.poll*", .next_clue = CLUE_QUEUE },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.util.concurrent.*.awaitDone", .reason = WAIT_OTHER },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.util.concurrent.CompletableFuture.*Get", .reason = WAIT_OTHER },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.lang.Thread.join", .reason = WAIT_CHILD },
	{ IN_LANGUAGE, CLUE_SIGNAL, "java.lang.*Process*.waitFor", .reason = WAIT_CHILD },
	{},
};

static bool is_standard_library(const char *file)
{
	return starts_with_any(file, (const char *const[]){ "java/", "javax/", "jdk/", "sun/", NULL });
}

const struct runtime runtime_hotspot = {
	.bit = HOTSPOT_BIT,
	.exports = exports,
	.truncates_map = true,
	.frame_pointers = FRAME_POINTERS_NOT_KEPT,
	.is_told_to_keep_frame_pointers = is_told_to_keep_frame_pointers,
	.interpreter = &interpreter,
	.advise = advise,
	.map_hint = "Java with 'jcmd PID Compiler.perfmap'",
	.map_caveat =
		"Java's names come from a perf map, which is a snapshot. Where the JVM has moved code, they are wrong.",
	.wait_rules = wait_rules,
	.has_idle_helpers = true,
	.is_standard_library = is_standard_library,
	.wait_caveat = "A virtual thread that waits has no thread of the kernel's, so its carrier shows as idle.",
};
