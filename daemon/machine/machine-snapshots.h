/* machine-snapshots: fills in from /proc what the records did not say. machine.h has machine_apply_snapshot(). */
#pragma once

#include "daemon/machine/process-table.h"

/* Has /proc read for a process that is known in part. It is `urgent` if samples wait for that. */
void machine_complete(struct machine *machine, struct process *process, bool urgent);

/* Has its files opened and its command line read, while it is still there. */
void machine_prepare(struct machine *machine, struct process *process);

/* Processes are found in any order, so a child can be read before its parent. This catches up on those. */
void machine_link_ancestors(struct machine *machine);
