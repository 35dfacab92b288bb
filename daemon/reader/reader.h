/* reader: the process that follows pointers through other processes' memory, to inspect an interpreter, to name its
 * functions (interpreter-kind.h) or to walk its frames (code-walker.h). It is confined as a symbol worker is, and each
 * job comes with one process's memory.
 */
#pragma once

#include "daemon/reader/states.h"
#include "daemon/roles/message.h"
#include "daemon/roles/protocol.h"

int reader_main(void);

/* Appends what follows the reader_reply, and returns the error for that. */
int reader_answer(struct reader_states *states, enum message_type type, struct cursor body,
		  const struct process_memory *memory, struct byte_vec *out);
