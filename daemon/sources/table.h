/* table: the kinds of source that the daemon has. */
#pragma once

#include "daemon/pipeline/source.h"

/* NULL ends it. */
extern const struct source_kind *const source_table[];
