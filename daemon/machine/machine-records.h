/* machine-records: applies side-band records to the model. machine.h has machine_apply(). */
#pragma once

#include "daemon/machine/process-table.h"

/* Most programs end before they are sampled, so their map records are only put aside. Call this before anything uses
 * the process's maps or its executable. */
void machine_apply_backlog(struct machine *machine, struct process *process);
