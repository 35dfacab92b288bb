/* walk-skid: a precise sample has the event's address, and the stack of an interrupt that came some instructions later.
 * If the event's function is still on that stack, its callers are the event's. If it has returned meanwhile, nothing
 * tells who they were. Only names say where a function begins, so such a sample waits for those of its innermost
 * frames. */
#pragma once

#include "daemon/unwind/walk.h"

/* Turns the interrupt's whole stack into that of the event. If the walk must wait, the stack stays as it is. */
void walk_undo_skid(struct walk *walk);
