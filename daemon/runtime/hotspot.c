/* HotSpot, the JVM of OpenJDK. Its compilers use the frame pointer as an ordinary register unless an option forbids
 * that. It writes a perf map only when it is asked to, or as it exits. */

#include "daemon/runtime/runtime.h"

/* A boolean option is written -XX:+NAME or -XX:-NAME. */
#define OPTION_PREFIX "-XX:"
#define FRAME_POINTER_OPTION "PreserveFramePointer"

static const char *const exports[] = { "gHotSpotVMStructs", NULL };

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

static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	const char *caveat = "";

	switch (flaw) {
	case RUNTIME_LACKS_NAMES:
		snprintf(ret->text, sizeof(ret->text),
			 "Java's methods lack names. Run 'jcmd %u Compiler.perfmap', which also names the samples so "
			 "far, or start it with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit.",
			 context->pid);
		return true;
	case RUNTIME_CUTS_STACKS:
		if (context->is_recording)
			caveat = " In a recording, the flag counts only while the JVM still runs, or if it is on "
				 "perf's command line.";
		snprintf(ret->text, sizeof(ret->text),
			 "Stacks end in Java's methods. Start it with -XX:+%s, on its command line or in "
			 "JAVA_TOOL_OPTIONS.%s",
			 FRAME_POINTER_OPTION, caveat);
		return true;
	default:
		return false;
	}
}

const struct runtime runtime_hotspot = {
	.bit = 1 << 1,
	.exports = exports,
	.truncates_map = true,
	.frame_pointers = FRAME_POINTERS_NOT_KEPT,
	.is_told_to_keep_frame_pointers = is_told_to_keep_frame_pointers,
	.advise = advise,
	.map_hint = "Java with 'jcmd PID Compiler.perfmap'",
};
