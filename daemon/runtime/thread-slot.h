/* thread-slot: finds where each thread of a process keeps a pointer of its own, such as its interpreter's state.
 *
 * Stripped files do not say that. But the place is the same in every thread, measured from its thread pointer. So it is
 * enough to search one thread for a pointer that is known to be its own. */
#pragma once

#include "daemon/runtime/interpreter-kind.h"
#include "daemon/runtime/recipe-builder.h"

struct known_thread {
	uint64_t id;      /* its pthread_t, which is the address of the C library's record of it */
	uint64_t pointer; /* equal to that on x86-64, and just past the record on arm64 */
};

/* False if there is no such thread. */
bool thread_from_id(const struct process_memory *memory, uint64_t id, struct known_thread *ret);

/* Adds up to two first reads that bring any thread's pointer into the word `to`. False if this thread's is not found.
 */
bool thread_slot_add_reads(const struct process_memory *memory, struct known_thread thread, uint64_t value,
			   struct recipe_builder *builder, uint8_t to);
