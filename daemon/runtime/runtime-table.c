#include "daemon/runtime/runtime-table.h"

#define EXPORTS_MAX 3

static const struct {
	const char *exports[EXPORTS_MAX]; /* any one will do */
	enum runtime runtime;
	struct runtime_traits traits;
} table[] = {
	{
		.runtime = RUNTIME_V8,
		/* node's data for debuggers, v8::Isolate::Initialize(), and the entry of Chromium, which hides V8's. */
		.exports = { "v8dbg_off_fp_function", "_ZN2v87Isolate10InitializeEPS0_RKNS0_12CreateParamsE",
			     "ChromeMain" },
		.traits = { .keeps_frame_pointers = true, .truncates_map = true },
	},
	{
		.runtime = RUNTIME_HOTSPOT,
		.exports = { "gHotSpotVMStructs" },
		.traits = { .truncates_map = true },
	},
	{
		.runtime = RUNTIME_DOTNET,
		.exports = { "GetCLRRuntimeHost", "g_dacTable" },
		.traits = { .keeps_frame_pointers = true, .truncates_map = true },
	},
	{
		.runtime = RUNTIME_CPYTHON,
		.exports = { "PyEval_EvalCode" },
	},
};

struct runtime_traits runtime_traits_of(uint32_t runtimes)
{
	struct runtime_traits traits = {};

	ARRAY_FOREACH(row, table) {
		if (!(runtimes & row->runtime))
			continue;
		traits.keeps_frame_pointers |= row->traits.keeps_frame_pointers;
		traits.truncates_map |= row->traits.truncates_map;
	}
	return traits;
}
