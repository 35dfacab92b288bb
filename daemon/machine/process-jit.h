/* process-jit: ties a process to the names of the code that it generates, and finds out which runtimes it has. */
#pragma once

#include "daemon/machine/process.h"

/* These two keep track of where the process's programs have had generated code. */
void process_note_map(struct process *process, const struct map_record *map);
void process_note_exec(struct process *process, uint64_t time_ns);

/* It is made at the first call. NULL without memory. */
struct jit *process_jit(struct process *process, struct catalog *catalog);

/* Asks for what a sample in generated code needs: the names as of its time, and which runtime made the code. True if
 * the sample should wait for the answers. The process has its JIT by then. */
bool process_prepare_jit(const struct process *process, uint64_t time_ns);

/* For a process that has ended. */
void process_end_jit(const struct process *process);

/* At a fork. */
void process_inherit_jit(struct process *child, struct process *parent, struct catalog *catalog);
