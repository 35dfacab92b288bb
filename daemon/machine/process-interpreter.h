/* process-interpreter: ties a process to its interpreter, if it has one whose frames the copier fetches. */
#pragma once

#include "daemon/machine/process.h"

/* For a sample that has frames in files with these runtimes. It sees to it that later ones come with copies. */
void process_prepare_interpreter(struct process *process, struct catalog *catalog, uint32_t runtimes, uint64_t time_ns);

/* For a child that has just been forked. */
void process_inherit_interpreter(struct process *child, const struct process *parent);
