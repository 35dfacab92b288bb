/* CoreCLR, the runtime of .NET. Its generated code keeps frame pointers. */

#include "daemon/runtime/runtime.h"

static const char *const exports[] = { "GetCLRRuntimeHost", "g_dacTable", NULL };

static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	if (flaw != RUNTIME_LACKS_NAMES)
		return false;
	/* Otherwise .NET 10 can give up its jitdump, which alone names precompiled code. */
	STRING_SET(ret->text, ".NET methods lack names. Start it with DOTNET_PerfMapEnabled=1 and "
			      "DOTNET_PerfMapStubGranularity=2.");
	return true;
}

const struct runtime runtime_dotnet = {
	.bit = 1 << 2,
	.exports = exports,
	.truncates_map = true,
	.has_fuller_dump = true,
	.frame_pointers = FRAME_POINTERS_KEPT,
	.advise = advise,
	.map_hint = ".NET with DOTNET_PerfMapEnabled=1",
};
