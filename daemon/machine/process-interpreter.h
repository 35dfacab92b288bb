/* process-interpreter: ties a process to its interpreter, if it has one whose frames the copier fetches. */
#pragma once

#include "daemon/machine/process.h"

/* For a sample that has frames in files with these runtimes. It sees to it that later ones come with copies. */
void process_prepare_interpreter(struct process *process, struct catalog *catalog, uint32_t runtimes,
				 const struct record *sample);

/* For a child that has just been forked, or a successor that runs the same program. */
void process_inherit_interpreter(struct process *child, const struct process *parent);

/* For a sample in generated code. True if it should wait to learn whether a code walker has that code. */
bool process_await_walker(struct process *process, struct catalog *catalog, uint64_t sample_ns);

static inline bool process_walks_code_at(const struct process *process, uint64_t address)
{
	return process && process->interpreter && interpreter_walks_code_at(process->interpreter, address);
}

/* For a process that has an interpreter. One user's processes must not name another's functions, nor count against
 * their bounds. It may free an image, so no stack may be in the making. */
void process_follow_user(struct process *process);
