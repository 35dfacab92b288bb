#include "daemon/runtime/java-options.h"

static void apply_options(const char *options, bool *is_set)
{
	for (const char *at = options; (at = strstr(at, "PreserveFramePointer")); at++)
		if (at - options >= 5 && startswith(at - 5, "-XX:"))
			*is_set = at[-1] == '+';
}

static void apply_those_with_prefix(struct cursor strings, const char *prefix, bool *is_set)
{
	while (strings.left > 0 && !strings.failed) {
		const char *string = cursor_string(&strings);

		if (startswith(string, prefix))
			apply_options(string, is_set);
	}
}

/* In the order in which Java reads its options, of which the last wins. */
bool java_options_keep_frame_pointers(struct cursor arguments, struct cursor environment)
{
	bool is_set = false;

	apply_those_with_prefix(environment, "JAVA_TOOL_OPTIONS=", &is_set);
	apply_those_with_prefix(environment, "JDK_JAVA_OPTIONS=", &is_set);
	apply_those_with_prefix(arguments, "-XX:", &is_set);
	apply_those_with_prefix(environment, "_JAVA_OPTIONS=", &is_set);
	return is_set;
}
