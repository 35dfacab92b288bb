/* confine: how a role gives up what it does not need. None of this can be undone. */
#pragma once

#include <stdbool.h>

/* Also stops a later exec from regaining them, as root's would. */
int confine_drop_capabilities(void);

/* Keeps only CAP_IPC_LOCK, if the calling thread has that. */
int confine_to_locking_memory(void);

/* Keeps only the capabilities that the opener needs, of those that it has. */
int confine_opener(void);

/* Our memory holds other programs' stacks. */
int confine_forbid_core_dumps(void);

/* For the symbol worker: no capabilities, bounded memory, and no system calls beyond reading the descriptors it is
 * given and answering. */
int confine_worker(void);

bool confine_has_capability(int capability);
