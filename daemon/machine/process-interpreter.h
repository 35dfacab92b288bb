/* process-interpreter: ties a process to its interpreter, if it has one whose frames the copier fetches. */
#pragma once

#include "daemon/machine/process.h"

/* For a sample that has frames in files with these runtimes. It sees to it that later ones come with copies. */
void process_prepare_interpreter(struct process *process, struct catalog *catalog, uint32_t runtimes,
				 const struct record *sample);

/* For a child that has just been forked, or a successor that runs the same program. */
void process_inherit_interpreter(struct process *child, const struct process *parent);
