/* runtime-advice: what `profctl explain` tells a user to do about a process's language runtime.
 * Each runtime words its own advice. This picks among those of a process, and has the words for an unknown one. */
#pragma once

#include "daemon/runtime/runtime.h"

/* False if there is nothing to say, which can only be so for RUNTIME_HIDES_FUNCTIONS. */
bool runtime_advise(const struct runtime_advice_context *context, enum runtime_flaw flaw, struct runtime_advice *ret);

/* What to say of names that these runtimes have put into a perf map, or NULL. */
const char *runtimes_map_caveat(uint32_t runtimes);
