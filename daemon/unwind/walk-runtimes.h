/* walk-runtimes: splices in the calls that a language runtime makes without a native frame, as an interpreter does. */
#pragma once

#include "daemon/unwind/walk.h"

/* For a stack that has been walked to its end. If the walk must wait, the stack stays as it is. */
void walk_splice_runtime_frames(struct walk *walk);
