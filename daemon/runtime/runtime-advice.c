#include "daemon/runtime/runtime-advice.h"

static void append(struct runtime_advice *advice, const char *text)
{
	size_t length = strlen(advice->text);

	snprintf(advice->text + length, sizeof(advice->text) - length, "%s", text);
}

static const struct runtime *runtime_with_bit(uint32_t bit)
{
	for (size_t i = 0; runtime_table[i]; i++)
		if (runtime_table[i]->bit == bit)
			return runtime_table[i];
	return NULL;
}

/* Stored history does not tell which runtime made the code, so this lists them all, in the order of their bits. */
static void advise_on_any_names(struct runtime_advice *ret)
{
	const char *separator = ": ";

	STRING_SET(ret->text, "Generated code lacks names. Have the runtime write /tmp/perf-PID.map or a jitdump file, "
			      "owned by its own user");
	for (uint32_t bit = 1; bit != 0; bit <<= 1) {
		const struct runtime *runtime = runtime_with_bit(bit);

		if (!runtime || !runtime->map_hint)
			continue;
		append(ret, separator);
		append(ret, runtime->map_hint);
		separator = ", ";
	}
	append(ret, ". If it does, it leaves some code out, or reuses addresses faster than a perf map can tell; "
		    "jitdump has exact times.");
}

bool runtime_advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	for (size_t i = 0; runtime_table[i]; i++) {
		const struct runtime *runtime = runtime_table[i];

		if (!(context->runtimes & runtime->bit) || !runtime->advise)
			continue;
		if (runtime->advise(context, flaw, ret))
			return true;
	}

	switch (flaw) {
	case RUNTIME_LACKS_NAMES:
		advise_on_any_names(ret);
		return true;
	case RUNTIME_CUTS_STACKS:
		STRING_SET(ret->text, "Stacks end in generated code. Have the runtime keep frame pointers.");
		return true;
	case RUNTIME_CUTS_OWN_STACKS:
		STRING_SET(ret->text,
			   "Stacks end among the language's functions. They are deeper than profd follows: over 300 of "
			   "those, or 512 KiB of the native stack. No setting raises that.");
		return true;
	default:
		return false;
	}
}

const char *runtimes_map_caveat(uint32_t runtimes)
{
	for (size_t i = 0; runtime_table[i]; i++)
		if ((runtimes & runtime_table[i]->bit) && runtime_table[i]->map_caveat)
			return runtime_table[i]->map_caveat;
	return NULL;
}
