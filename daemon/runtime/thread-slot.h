/* thread-slot: finds where each thread of a process keeps a pointer of its own, such as its interpreter's state.
 *
 * Stripped files do not say that. But the place is the same in every thread, measured from its thread pointer. So it is
 * enough to search one thread for a pointer that is known to be its own. On x86-64, the thread pointer is also the
 * pthread_t, in glibc and in musl. */
#pragma once

#include "daemon/runtime/interpreter-kind.h"
#include "daemon/runtime/recipe-builder.h"

/* Adds up to two first reads that bring any thread's pointer into the word `to`. False if this thread's is not found.
 */
bool thread_slot_add_reads(const struct process_memory *memory, uint64_t thread_pointer, uint64_t value,
			   struct recipe_builder *builder, uint8_t to);
