/* walk-beyond: goes on to the other side of a switch of stacks, and has the copier take what a sample has lacked. */
#pragma once

#include "daemon/unwind/walk.h"

/* For a state whose caller lies outside its bytes. True if it now has those of the sample's other stack. */
bool walk_switch_stacks(const struct walk *walk, struct frame_state *state, const struct cfi_rule *rule);

/* Gives a state the bytes that it had, after the sample has been copied. */
void walk_restore_bytes(const struct walk *walk, struct frame_state *state);

/* While the walk is in C code that Go has called, and that has called back. */
struct go_callback {
	uint64_t return_slot; /* on the goroutine's stack, into the function that has called C; or 0 */
	uint64_t first_start; /* of the sample's first stack */
};

/* Does nothing unless the walk's rule is of a function of Go's that switches stacks. True if the state is now the
 * direct caller's. Otherwise the rule leads there, though the state may have changed its stack for that. */
bool walk_over_go_switch(struct walk *walk, struct frame_state *state, struct go_callback *callback);

/* For the state of a frame that the kernel has made for a signal's handler. */
void walk_note_signal_frame(struct walk *walk, const struct frame_state *state);

/* For the state of a frame whose caller, by the walk's rule, lies beyond the bytes. */
void walk_note_end_of_bytes(struct walk *walk, const struct frame_state *last);

/* Once the user frames are done. */
void walk_report_reach(const struct walk *walk);
