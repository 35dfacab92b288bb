/* x86-blocks: what the shapes of x86-64 code tell, such as where the functions are without symbols or CFI. */
#pragma once

#include "daemon/isa/code-flow.h"

/* Whether a function clearly begins at this offset: it builds a frame, or a linker has padded up to it with traps. */
bool x86_has_clear_start(struct code_piece piece, size_t offset);

/* Cuts the piece wherever a function could begin, since no earlier code runs or branches across that place, and appends
 * the blocks up to the one that has the address. A block may still be a case of a switch. */
int x86_list_blocks(struct code_piece piece, uint64_t address, struct range_vec *out);

/* Whether these first instructions of a function point the frame pointer at a frame record. */
bool x86_sets_frame_pointer(struct cursor code);

/* For code in an exception's unwinder: whether it is so close to its jump into the handler that it has begun to write
 * the handler's registers and return address over its own caller's. */
bool x86_is_entering_handler(struct cursor code);
