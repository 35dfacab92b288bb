/* walk-plain: a short cut through ordinary compiled code.
 * Nearly every caller there is found from the stack pointer or the frame pointer alone. Such a short rule fits into the
 * index entry of its address, so a frame costs one cache miss, where the site and its full rule cost three more. */
#pragma once

#include "daemon/unwind/walk.h"

/* Pushes the frame that the state returns to and its callers, if short rules lead from there to a root. Otherwise it
 * leaves the walk as it was. */
bool walk_plain_callers(struct walk *walk, const struct frame_state *state);

/* SHORT_NONE if only the full rule will do. */
struct short_rule rule_shorten(const struct arch *arch, const struct cfi_rule *rule);
