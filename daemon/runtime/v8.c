/* V8, the JavaScript engine of node and Chromium. All its tiers of generated code keep frame pointers. */

#include "daemon/runtime/runtime.h"

static const char *const exports[] = {
	"v8dbg_off_fp_function",                                /* node's data for debuggers */
	"_ZN2v87Isolate10InitializeEPS0_RKNS0_12CreateParamsE", /* v8::Isolate::Initialize() */
	"ChromeMain",                                           /* Chromium hides V8's own symbols */
	NULL,
};

static bool advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret)
{
	if (flaw != RUNTIME_LACKS_NAMES)
		return false;
	STRING_SET(ret->text, "JavaScript functions lack names. Start node with --perf-basic-prof, and add "
			      "--interpreted-frames-native-stack for those not yet compiled.");
	return true;
}

const struct runtime runtime_v8 = {
	.bit = 1 << 0,
	.exports = exports,
	.truncates_map = true,
	.frame_pointers = FRAME_POINTERS_KEPT,
	.advise = advise,
	.map_hint = "node with --perf-basic-prof",
};
